import { LockUnavailableError } from '../model/errors.js';
import type { Listener } from '../model/store.js';
import type { Decode } from '../redis/batcher.js';
import type { Place } from '../redis/names.js';
import type { Operation } from '../redis/script.js';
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
    return this.change(counters.trySet, this.keys(changeId), args, decodeFlag);
  }

  async add(amount: number, changeId: string): Promise<void> {
    const args = [this.receiptLife, this.channel, String(amount)] as const;
    await this.change(counters.add, this.keys(changeId), args, Number);
  }

  drain(changeId: string): Promise<number> {
    return this.change(counters.drain, this.keys(changeId), [this.receiptLife], Number);
  }

  async countDown(changeId: string): Promise<void> {
    const args = [this.receiptLife, this.channel] as const;
    await this.change(counters.countDown, this.keys(changeId), args, Number);
  }

  delete(changeId: string, companion = this.place.key): Promise<boolean> {
    const keys = [...this.keys(changeId), companion] as const;
    return this.change(counters.delete, keys, [this.receiptLife, this.channel], decodeFlag);
  }

  listen(listener: Listener): () => void {
    return this.server.listen({ channels: [this.channel], slot: this.place.slot }, listener);
  }

  /** Writes a receipt again for the replicas to confirm, and says whether it was there. */
  confirm(receipt: string): Promise<boolean> {
    const { server, place, receiptLife } = this;
    return server.run(counters.touch, place, [receipt], [receiptLife], decodeFlag, 'grant');
  }

  /** No lease would make up for a change that a failover loses, so `replicas` applies to it too. */
  private async change<
    Keys extends readonly [string, string, ...string[]],
    Args extends readonly string[],
    T,
  >(
    operation: Operation<Keys, Args>,
    keys: NoInfer<Keys>,
    args: NoInfer<Args>,
    decode: Decode<T>,
  ): Promise<T> {
    const { server, place } = this;
    const answer = await server.run(operation, place, keys, args, decode);
    if (!server.settings.replicas || (await this.confirm(keys[1]))) return answer;
    throw new LockUnavailableError(
      `A change to ${JSON.stringify(place.name)} was gone before the replicas could confirm it`,
    );
  }
}
