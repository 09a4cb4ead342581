import { clientOf } from '../model/owner.js';
import type {
  Attempt,
  Claim,
  Listener,
  LockPrimitive,
  Release,
  Stay,
  Succession,
} from '../model/store.js';
import { now } from '../model/support.js';
import type { Confirmation } from '../redis/server.js';
import { decodeAttempt, decodeFlag, decodeRelease, describe } from './protocol.js';
import { readWrite } from './read-write.lua.js';
import { RedisLock } from './redis-lock.js';

/** One side of a read-write lock. Each holder has a field in the hash and a lease key of its own. */
export class ReadWriteSide extends RedisLock<'read' | 'write'> implements LockPrimitive {
  readonly id = `${this.kind}:${this.name}`;
  readonly counterpart = `${this.kind === 'read' ? 'write' : 'read'}:${this.name}`;
  readonly admits = this.kind === 'read' ? 'all' : 'one';

  release(claim: Claim, _next: Succession, lingerMs: number): Promise<Release> {
    const { place } = this;
    const field = this.field(claim);
    const args = [field, place.tagged, place.readWriteChannel, String(lingerMs)] as const;
    return this.server.run(readWrite.release, place, this.keys(field), args, decodeRelease);
  }

  withdraw(claim: Claim): Promise<unknown> {
    const { place } = this;
    const args = [this.placeInQueue(claim), place.readWriteChannel] as const;
    return this.server.run(readWrite.withdraw, place, [place.sibling('waiters')], args, Boolean);
  }

  listen(_claim: Claim, listener: Listener): () => void {
    const { readWriteChannel, slot } = this.place;
    return this.server.listen({ channels: [readWriteChannel], slot }, listener);
  }

  protected acquire(claim: Claim, stay: Stay): Promise<Attempt> {
    const { server, place, kind } = this;
    const field = this.field(claim);
    const keys = this.keys(field);
    const args = [
      field,
      place.tagged,
      String(claim.leaseMs),
      describe(kind, claim),
      stay,
      this.placeInQueue(claim),
      place.readWriteChannel,
    ] as const;
    if (kind === 'write') return server.run(readWrite.write, place, keys, args, decodeAttempt);
    const waited = String(Math.floor(now() - claim.askedAt));
    const under = claim.under ? `${claim.under}:write` : '';
    return server.run(readWrite.read, place, keys, [...args, waited, under], decodeAttempt);
  }

  protected touch(
    claim: Claim,
    leaseMs: number,
    holdCount: number,
    confirmation: Confirmation | undefined,
  ): Promise<boolean> {
    const { place } = this;
    const field = this.field(claim);
    const keys = [place.key, place.leaseKey(field)] as const;
    const args = [field, String(leaseMs), String(holdCount)] as const;
    return this.server.run(readWrite.renew, place, keys, args, decodeFlag, confirmation);
  }

  private field({ owner }: Claim): string {
    return this.kind === 'write' ? `${owner}:write` : owner;
  }

  private placeInQueue({ owner }: Claim): string {
    return `${clientOf(owner)}:${this.kind}`;
  }

  private keys(field: string): readonly [string, string, string] {
    return [this.place.key, this.place.leaseKey(field), this.place.sibling('waiters')];
  }
}
