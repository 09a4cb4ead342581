import { currentLock, LockLostError } from 'nestjs-rlock';
import type { Database } from './database.js';
import { Refusal } from './refusal.js';
import type { ShopRedis } from './shop-redis.js';

/** A fencing token as the database stores it, or `null` in a sale that runs without locks. */
export type Fence = bigint | null;

/**
 * Each life of Redis gets an epoch from the database, which is added to the token. Earlier releases
 * counted tokens from 1 and stored them in that form, so new ones must stay above theirs.
 */
export class Fencing {
  private constructor(private readonly epoch: bigint) {}

  static async open(database: Database, { client, prefix }: ShopRedis): Promise<Fencing> {
    const key = `${prefix}epoch`;
    if (!(await client.exists(key))) {
      const next = await database.first<{ nextval: string }>(
        `SELECT nextval('flash_sale.redis_epoch')`,
      );
      await client.set(key, next!.nextval, 'NX');
    }
    return new Fencing(BigInt((await client.get(key))!));
  }

  /** The token of the innermost lock that the caller holds. */
  current(): Fence {
    const token = currentLock()?.fencingToken;
    return token === undefined ? null : this.fenceOf(token);
  }

  fenceOf(token: number): bigint {
    return (this.epoch << 40n) + BigInt(token);
  }
}

/** Work whose write is fenced stands if the database took it, even if its lock lapsed meanwhile. */
export async function evenIfLockLapsed<T>(fencedWork: Promise<T>): Promise<T> {
  try {
    return await fencedWork;
  } catch (error) {
    if (!(error instanceof LockLostError)) throw error;
    // The lock may have lapsed before the work could start.
    if (error.result === undefined) throw new Refusal('STALE_TOKEN');
    return error.result as T;
  }
}
