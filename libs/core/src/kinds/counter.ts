import type { Listener } from '../model/store.js';
import type { Place } from '../redis/names.js';
import type { Server } from '../redis/server.js';
import { counters } from './counters.lua.js';
import { decodeFlag } from './protocol.js';

/** A number in Redis with its channel: the common part of the semaphores and the latch. */
export class Counter {
  /** How long a receipt is kept: far longer than a command can be sent again. */
  readonly receiptLife: string;

  constructor(
    private readonly server: Server,
    private readonly place: Place,
    readonly channel: string,
  ) {
    this.receiptLife = String(Math.max(30_000, 10 * server.settings.commandTimeoutMs));
  }

  /** The number and the receipt of one change to it. */
  keys(changeId: string): readonly [string, string] {
    return [this.place.key, `${this.place.sibling('receipt')}:${changeId}`];
  }

  read(): Promise<number> {
    return this.server.run(counters.read, this.place, [this.place.key], [], Number);
  }

  trySet(count: number, message: string, changeId: string): Promise<boolean> {
    const args = [this.receiptLife, this.channel, String(count), message] as const;
    return this.server.run(counters.trySet, this.place, this.keys(changeId), args, decodeFlag);
  }

  async add(amount: number, changeId: string): Promise<void> {
    const args = [this.receiptLife, this.channel, String(amount)] as const;
    await this.server.run(counters.add, this.place, this.keys(changeId), args, Number);
  }

  delete(changeId: string, companion = this.place.key): Promise<boolean> {
    const keys = [...this.keys(changeId), companion] as const;
    const args = [this.receiptLife, this.channel] as const;
    return this.server.run(counters.delete, this.place, keys, args, decodeFlag);
  }

  listen(listener: Listener): () => void {
    return this.server.listen({ channels: [this.channel], slot: this.place.slot }, listener);
  }
}
