import { LockUsageError } from '../../../../model/errors.js';
import type { LockHolder, LockInspection, LockKind } from '../../../../model/inspection.js';
import { checkOwners, clientOf, partyOf } from '../../../../model/owner.js';
import type { Claim } from '../../../../model/claim.js';
import type { Listener } from '../../../../model/store-queue.js';
import { inspection } from './inspection.lua.js';
import { delayOf, FIELDS } from './protocol.js';
import { RedisPrimitive } from './redis-primitive.js';

type HolderReply = [field: string, count: string, leftMs: number, info: string, token: string];
type Reply = [
  leftMs: number,
  time: number,
  listeners: number,
  string[],
  HolderReply[],
  limit: string,
];

/** A lock that is a hash. Any of them can be inspected and forced open, whatever its kind. */
export abstract class RedisLock extends RedisPrimitive {
  /** For kinds that queue each process: it is woken on a channel of its own, or together with all. */
  listen({ owner }: Claim, listener: Listener): () => void {
    const { lockChannel, slot } = this.keys;
    const channels = [`${lockChannel}:${clientOf(owner)}`, lockChannel] as const;
    return this.server.listen({ channels, slot, delayOf }, listener);
  }

  inspect(): Promise<LockInspection> {
    const { name, keys } = this;
    const { tagged, fairQueue, lockChannel, readWriteChannel } = keys;
    const args = [tagged, fairQueue, keys.own('waiters'), lockChannel, readWriteChannel] as const;
    return this.run(inspection.describe, [keys.main], args, (reply) => {
      const [leftMs, time, listeners, waiters, holderReplies, limit] = reply as Reply;
      const holders = holderReplies.map((it) => readHolder(name, Number(time), it));
      const decisive = holders.find(({ kind }) => kind === 'write') ?? holders[0];
      return {
        name,
        kind: decisive?.kind ?? (this.rules.kind as LockKind),
        locked: Number(leftMs) !== -2,
        remainingLeaseMs: Number(leftMs),
        holders,
        waiters: waiters.map(partyOf),
        listeners: Number(listeners),
        ...(Number(limit) > 0 && holders.length > 0 && { limit: Number(limit) }),
      };
    });
  }

  /** Looks first, and then removes only the holders that it saw, so that a replay spares the next. */
  async forceUnlock(): Promise<boolean> {
    const seen = await this.inspect();
    // A lock that is reserved for the next process has no holder yet, and may get one at any moment.
    if (seen.locked && seen.holders.length === 0 && shapeOf(this.rules.kind) === 'mutex') {
      if (await this.forceFields([FIELDS.next])) return true;
      return this.forceSeen(await this.inspect());
    }
    return this.forceSeen(seen);
  }

  /** Refuses a key that is not this kind's to force. */
  holdersToForce(seen: LockInspection): readonly LockHolder[] {
    const { kind, holders } = seen;
    checkOwners(seen);
    if (shapeOf(kind) !== shapeOf(this.rules.kind)) {
      const what = kind === 'limiter' ? kind : `${kind} lock`;
      throw new LockUsageError(`${JSON.stringify(this.name)} is held as a ${what}`);
    }
    return shapeOf(kind) === 'readWrite' && kind !== this.rules.kind ? [] : holders;
  }

  force(holders: readonly LockHolder[]): Promise<unknown> {
    return this.forceFields(
      holders.map(({ owner, kind }) => (kind === 'write' ? `${owner}:write` : owner)),
    );
  }

  private async forceSeen(seen: LockInspection): Promise<boolean> {
    const holders = this.holdersToForce(seen);
    if (holders.length > 0) await this.force(holders);
    return holders.length > 0;
  }

  private forceFields(fields: readonly string[]): Promise<boolean> {
    const { main, tagged, fairQueue, lockChannel, readWriteChannel } = this.keys;
    const args = [fields.join('\n'), tagged, fairQueue, lockChannel, readWriteChannel] as const;
    return this.run(inspection.force, [main], args, Boolean);
  }
}

/** Kinds of one shape can force each other open. */
function shapeOf(kind: string): 'readWrite' | 'limiter' | 'mutex' {
  if (kind === 'read' || kind === 'write') return 'readWrite';
  return kind === 'limiter' ? kind : 'mutex';
}

function readHolder(name: string, time: number, reply: HolderReply): LockHolder {
  const [field, count, leftMs, info, token] = reply;
  const [grantedAt, kind, ...words] = info.split(' ');
  return {
    name,
    ...partyOf(kind === 'write' ? field.slice(0, -':write'.length) : field),
    kind: kind as LockKind,
    ...(words.length > 0 && { label: words.join(' ') }),
    ...(grantedAt !== '-' && { ageMs: time - Number(grantedAt) }),
    holdCount: Number(count),
    remainingLeaseMs: Number(leftMs),
    ...(token && { fencingToken: Number(token) }),
  };
}
