import type { KindRules } from '../../../../model/kind-rules.js';
import { clientOf } from '../../../../model/owner.js';
import type { Attempt, Backlog, Claim, Contention, Handoff } from '../../../../model/claim.js';
import type { Release, WaitMode } from '../../../../model/claim.js';
import type { Server } from '../../server/server.js';
import type { Passable } from '../../../../model/store-queue.js';
import { HashLock } from '../shared/hash-lock.js';
import { decodeAttempt, decodeConfirmation, decodeFlag } from '../shared/protocol.js';
import { decodeRelease, describe, IF_GRANTED, IF_HELD } from '../shared/protocol.js';
import { script } from './limiter.lua.js';

/** The attempt that follows a release with a local hand-off says when to try next. */
const RELEASED_BEFORE_ATTEMPT: Release = { held: true, retryInMs: Infinity };

/** Up to `limit` holders in one hash. Each process that waits is queued by its earliest caller. */
export class Limiter extends HashLock implements Passable {
  protected readonly script = script;

  constructor(
    server: Server,
    name: string,
    rules: KindRules,
    readonly limit: number,
  ) {
    super(server, name, rules);
  }

  release({ owner }: Claim, handoff: Handoff, delayMs: number): Promise<Release> {
    const args = [owner, this.keys.lockChannel, handoff, String(delayMs)] as const;
    return this.run(script.release, this.scriptKeys, args, (reply, mayBeRepeat) => {
      if (reply === null || handoff !== 'local') return decodeRelease(reply, mayBeRepeat);
      return RELEASED_BEFORE_ATTEMPT;
    });
  }

  confirm(claim: Claim): Promise<Contention | undefined> {
    const about = describe('limiter', claim);
    const args = [claim.owner, String(claim.leaseMs), about, String(this.limit)] as const;
    return this.run(script.confirm, this.scriptKeys, args, decodeConfirmation, IF_HELD);
  }

  transfer(from: Claim, to: Claim): Promise<boolean> {
    const args = [from.owner, to.owner, String(to.leaseMs), this.keys.lockChannel] as const;
    return this.run(script.transfer, [this.keys.main], args, decodeFlag, IF_HELD);
  }

  withdraw({ owner }: Claim): Promise<unknown> {
    const args = [clientOf(owner), this.keys.lockChannel] as const;
    return this.run(script.withdraw, this.scriptKeys, args, Boolean);
  }

  attempt(claim: Claim, mode: WaitMode, backlog: Backlog): Promise<Attempt> {
    const { waitedMs, count, nextWaitedMs, previousOwner = '' } = backlog;
    const args = [
      claim.owner,
      String(claim.leaseMs),
      describe('limiter', claim),
      mode,
      this.keys.lockChannel,
      String(this.limit),
      String(Math.round(waitedMs)),
      String(count),
      nextWaitedMs === undefined ? '' : String(Math.round(nextWaitedMs)),
      previousOwner,
    ] as const;
    return this.run(script.acquire, this.scriptKeys, args, decodeAdmission, IF_GRANTED);
  }

  private get scriptKeys(): readonly [lock: string, queue: string] {
    return [this.keys.main, this.keys.own('waiters')];
  }
}

function decodeAdmission(reply: unknown, mayRunAgain: boolean): Attempt {
  if (Array.isArray(reply) || Number(reply) === 0) return decodeAttempt(reply, mayRunAgain);
  const nextRetryInMs = Math.abs(Number(reply)) - 1;
  return { granted: true, nextRetryInMs, allowsLocalHandoff: Number(reply) > 0, mayRunAgain };
}
