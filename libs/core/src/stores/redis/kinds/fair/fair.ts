import type { Attempt, Claim, Handoff, Release, WaitMode } from '../../../../model/claim.js';
import type { Listener } from '../../../../model/store-queue.js';
import { HashLock } from '../shared/hash-lock.js';
import { decodeAttempt, decodeRelease, describe, IF_GRANTED } from '../shared/protocol.js';
import { script } from './fair.lua.js';

/** Every waiter has a place in one queue in Redis. A process's attempts are its heartbeats. */
export class FairLock extends HashLock {
  protected readonly script = script;

  release({ owner }: Claim, _handoff: Handoff, delayMs: number): Promise<Release> {
    const args = [owner, this.keys.lockChannel, String(delayMs)] as const;
    return this.run(script.release, this.scriptKeys, args, decodeRelease);
  }

  enqueue({ owner }: Claim): Promise<unknown> {
    return this.run(script.enqueue, this.scriptKeys, [owner], Boolean);
  }

  withdraw(claim: Claim): Promise<unknown> {
    return this.release(claim, 'none', 0);
  }

  override listen({ owner }: Claim, listener: Listener): () => void {
    const { lockChannel, slot } = this.keys;
    return this.server.listen({ channels: [`${lockChannel}:${owner}`], slot }, listener);
  }

  channelKey({ owner }: Claim): string {
    return owner;
  }

  attempt(claim: Claim, mode: WaitMode): Promise<Attempt> {
    const about = describe('fair', claim);
    const args = [claim.owner, this.keys.lockChannel, String(claim.leaseMs), about, mode] as const;
    return this.run(script.acquire, this.scriptKeys, args, decodeAttempt, IF_GRANTED);
  }

  private get scriptKeys(): readonly [string, string, string, string, string] {
    const { keys } = this;
    return [
      keys.main,
      keys.fairQueue,
      keys.fairDeadlines,
      keys.own('alive'),
      keys.own('followers'),
    ];
  }
}
