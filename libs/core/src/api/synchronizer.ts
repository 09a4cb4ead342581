import type { CounterPrimitive } from '../model/store.js';
import type { Engine } from './engine.js';

type CounterServices = Pick<Engine, 'locker' | 'lifecycle' | 'settings' | 'clock' | 'nextOwner'>;

/** What the semaphores and the latch share: a named number in the store. */
export abstract class Synchronizer<Primitive extends CounterPrimitive> {
  readonly name: string;
  declare protected readonly engine: CounterServices;
  declare protected readonly primitive: Primitive;

  constructor(engine: CounterServices, primitive: Primitive) {
    this.name = primitive.name;
    // Not enumerable: logging this must not print the connection's password.
    Object.defineProperties(this, { engine: { value: engine }, primitive: { value: primitive } });
  }

  delete(): Promise<boolean> {
    return this.command((primitive, changeId) => primitive.delete(changeId));
  }

  protected command<T>(send: (primitive: Primitive, changeId: string) => Promise<T>): Promise<T> {
    return this.engine.lifecycle.command(() => send(this.primitive, this.engine.nextOwner()));
  }
}
