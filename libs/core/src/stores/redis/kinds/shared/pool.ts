import type { Attempt, Claim, WaitMode } from '../../../../model/claim.js';
import type { Operations } from '../../server/script.js';
import { Counter, type CounterScript } from './counter.js';
import type { permitQueueOperations } from './permit-queue.lua.js';
import { decodeAttempt } from './protocol.js';

/** Each client warns of this many semaphores at most, since an app may have very many. */
const MAX_NAMES_WARNED_OF = 20;
const namesWarnedOf = new WeakMap<object, Set<string>>();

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
    if (Array.isArray(reply) && Number(reply[1]) === 1) this.warnOfNoCount();
    return decodeAttempt(reply, mayBeRepeat);
  };

  private warnOfNoCount(): void {
    const names = namesWarnedOf.get(this.server) ?? new Set();
    if (names.size === MAX_NAMES_WARNED_OF) return;
    namesWarnedOf.set(this.server, names.add(this.name));
    this.server.warnOnce(
      `has no count for the semaphore ${JSON.stringify(this.name)}, so nobody gets a permit. ` +
        'It was never set, or Redis has lost it: call trySetPermits().',
    );
  }
}
