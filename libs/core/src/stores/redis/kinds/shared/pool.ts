import type { Attempt, Claim, WaitMode } from '../../../../model/claim.js';
import type { Operations } from '../../server/script.js';
import { Counter, type CounterScript } from './counter.js';
import type { permitQueueOperations } from './permit-queue.lua.js';
import { decodeAttempt } from './protocol.js';

/** What both semaphores share: a count of permits, and a queue for them. */
export abstract class Pool extends Counter {
  protected abstract override readonly script: CounterScript &
    Operations<typeof permitQueueOperations>;
  protected readonly channel = this.keys.semaphoreChannel;
  private readonly isFair = this.rules.admits === 'inOrder';

  readonly enqueue = this.isFair
    ? ({ owner }: Claim): Promise<unknown> =>
        this.run(this.script.enqueue, [this.keys.main, ...this.queueKeys], [owner], Boolean)
    : undefined;

  withdraw(claim: Claim): Promise<unknown> {
    const keys = [this.keys.main, ...this.queueKeys] as const;
    return this.run(this.script.withdraw, keys, this.admitArgs(claim, 'none'), Boolean);
  }

  protected get queueKeys(): readonly [queue: string, alive: string] {
    return [this.keys.own(this.isFair ? 'queue' : 'waiters'), this.keys.own('alive')];
  }

  protected admitArgs(
    { permits, owner }: Claim,
    mode: WaitMode,
  ): readonly [string, string, string, string, string] {
    return [this.isFair ? 'fair' : 'turns', String(permits), owner, mode, this.channel];
  }

  /** A refusal's second item is 1 if the pool has no count at all. */
  protected readonly decodeAttempt = (reply: unknown, mayBeRepeat: boolean): Attempt => {
    if (Array.isArray(reply) && Number(reply[1]) === 1) this.server.warnOfNoCount(this.name);
    return decodeAttempt(reply, mayBeRepeat);
  };
}
