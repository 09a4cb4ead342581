import type { Engine } from '../engine/engine.js';

interface Counted {
  readonly name: string;
  delete(changeId: string): Promise<boolean>;
}

/** What the semaphores and the latch share: a named number in the store. */
export abstract class Synchronizer<Primitive extends Counted> {
  readonly name: string;
  readonly #engine: Engine;
  readonly #primitive: Primitive;

  constructor(engine: Engine, primitive: Primitive) {
    this.name = primitive.name;
    this.#engine = engine;
    this.#primitive = primitive;
  }

  protected get engine(): Engine {
    return this.#engine;
  }

  protected get primitive(): Primitive {
    return this.#primitive;
  }

  delete(): Promise<boolean> {
    return this.command((primitive, changeId) => primitive.delete(changeId));
  }

  protected command<T>(send: (primitive: Primitive, changeId: string) => Promise<T>): Promise<T> {
    return this.#engine.command(() => send(this.#primitive, this.#engine.nextOwner()));
  }
}
