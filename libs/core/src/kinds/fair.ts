import type {
  Attempt,
  Claim,
  Listener,
  LockPrimitive,
  Release,
  Stay,
  Succession,
} from '../model/store.js';
import type { Confirmation } from '../redis/server.js';
import { fair } from './fair.lua.js';
import { decodeAttempt, decodeFlag, decodeRelease, describe } from './protocol.js';
import { RedisLock } from './redis-lock.js';

/** Every waiter has a place in one queue in Redis, and each of its tries is a heartbeat. */
export class FairLock extends RedisLock<'fair'> implements LockPrimitive {
  readonly id = `lock:${this.name}`;
  readonly admits = 'one';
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

  protected touch(
    { owner }: Claim,
    leaseMs: number,
    holdCount: number,
    confirmation: Confirmation | undefined,
  ): Promise<boolean> {
    const args = [owner, String(leaseMs), String(holdCount)] as const;
    return this.server.run(
      fair.renew,
      this.place,
      [this.place.key],
      args,
      decodeFlag,
      confirmation,
    );
  }

  private get keys(): readonly [string, string, string, string] {
    const { place } = this;
    return [place.key, place.fairQueue, place.fairDeadlines, place.sibling('alive')];
  }
}
