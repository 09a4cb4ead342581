import type { LockKind } from '../model/inspection.js';
import type { Claim } from '../model/store.js';
import type { Confirmation } from '../redis/server.js';
import type { mutex } from './mutex.lua.js';
import { decodeFlag } from './protocol.js';
import { RedisLock } from './redis-lock.js';

/** The kinds that are a hash with one owner. Of one name, they exclude and re-enter each other. */
export abstract class ExclusiveLock<Kind extends LockKind> extends RedisLock<Kind> {
  readonly id = `lock:${this.name}`;
  readonly admits = 'one';

  /** From the kind's own script: only the operations of one script keep their order in a tick. */
  protected abstract get renewal(): typeof mutex.renew;

  protected touch(
    { owner }: Claim,
    leaseMs: number,
    holdCount: number,
    confirmation: Confirmation | undefined,
  ): Promise<boolean> {
    const { place } = this;
    const args = [owner, String(leaseMs), String(holdCount)] as const;
    return this.server.run(this.renewal, place, [place.key], args, decodeFlag, confirmation);
  }
}
