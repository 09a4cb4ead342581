import type {
  Attempt,
  Claim,
  Listener,
  LockPrimitive,
  Release,
  Stay,
  Succession,
} from '../model/store.js';
import { ExclusiveLock } from './exclusive.js';
import { fair } from './fair.lua.js';
import { decodeAttempt, decodeRelease, describe } from './protocol.js';

/** Every waiter has a place in one queue in Redis, and each of its tries is a heartbeat. */
export class FairLock extends ExclusiveLock<'fair'> implements LockPrimitive {
  readonly queuesInStore = true;

  release({ owner }: Claim, _next: Succession, lingerMs: number): Promise<Release> {
    const args = [owner, this.place.lockChannel, String(lingerMs)] as const;
    return this.server.run(fair.release, this.place, this.keys, args, decodeRelease);
  }

  withdraw(claim: Claim): Promise<unknown> {
    return this.release(claim, 'leaves', 0);
  }

  listen({ owner }: Claim, listener: Listener): () => void {
    const { lockChannel, slot } = this.place;
    return this.server.listen({ channels: [`${lockChannel}:${owner}`], slot }, listener);
  }

  protected acquire(claim: Claim, stay: Stay): Promise<Attempt> {
    const { owner, leaseMs } = claim;
    const { place } = this;
    const args = [
      owner,
      place.lockChannel,
      String(leaseMs),
      describe('fair', claim),
      stay,
    ] as const;
    return this.server.run(fair.acquire, place, this.keys, args, decodeAttempt);
  }

  protected get renewal(): typeof fair.renew {
    return fair.renew;
  }

  private get keys(): readonly [string, string, string, string] {
    const { place } = this;
    return [place.key, place.fairQueue, place.fairDeadlines, place.sibling('alive')];
  }
}
