import { receiptLifeOf } from '../../../../kinds/shared/timing.js';
import type { Claim } from '../../../../model/claim.js';
import type { Listener } from '../../../../model/store-queue.js';
import type { Operation, Operations } from '../../server/script.js';
import type { counterOperations } from './counter.lua.js';
import { ALWAYS } from './protocol.js';
import { Receipt } from './receipts.js';
import { RedisPrimitive } from './redis-primitive.js';

export type CounterScript = Operations<typeof counterOperations>;

/** A number in Redis with its channel: the common part of the semaphores and the latch. */
export abstract class Counter extends RedisPrimitive {
  protected abstract readonly script: CounterScript;
  protected abstract readonly channel: string;

  count(): Promise<number> {
    return this.run(this.script.read, [this.keys.main], [], Number);
  }

  async trySet(count: number, changeId: string, message = String(count)): Promise<boolean> {
    return (await this.change(this.script.trySet, changeId, [], [String(count), message])) === 1;
  }

  async add(amount: number, changeId: string): Promise<void> {
    await this.change(this.script.add, changeId, [], [String(amount)]);
  }

  async delete(changeId: string, companion = this.keys.permitExpiries): Promise<boolean> {
    return (await this.change(this.script.delete, changeId, [companion], [])) === 1;
  }

  async expire(ms: number, changeId: string): Promise<boolean> {
    const life = ms === Infinity ? '' : String(ms);
    return (
      (await this.change(this.script.expire, changeId, [this.keys.permitExpiries], [life])) === 1
    );
  }

  timeToLive(): Promise<number> {
    return this.run(this.script.timeToLive, [this.keys.main], [], Number);
  }

  listen(_claim: Claim, listener: Listener): () => void {
    return this.server.listen({ channels: [this.channel], slot: this.keys.slot }, listener);
  }

  protected get receiptLife(): string {
    return String(receiptLifeOf(this.server.settings.commandTimeoutMs));
  }

  /** No lease would make up for a change that a failover loses, so the replicas confirm each. */
  protected async change<Keys extends readonly string[], Args extends readonly string[]>(
    operation: Operation<
      readonly [string, string, ...Keys],
      readonly [string, string, string, ...Args]
    >,
    changeId: string,
    moreKeys: NoInfer<Keys>,
    moreArgs: NoInfer<Args>,
  ): Promise<number> {
    const receipt = new Receipt(this.server, this.keys, changeId);
    const keys = [this.keys.main, receipt.key, ...moreKeys] as const;
    const args = [changeId, this.receiptLife, this.channel, ...moreArgs] as const;
    const decode = (reply: unknown, mayBeRepeat: boolean): number => {
      if (mayBeRepeat) receipt.keep();
      return Number(reply);
    };
    const answer = await this.run(operation, keys, args, decode, ALWAYS);
    receipt.recycle();
    return answer;
  }
}
