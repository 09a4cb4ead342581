import type { LockHolder, LockInspection, LockKind } from '../model/inspection.js';
import { partyOf } from '../model/owner.js';
import type { Place } from '../redis/names.js';
import type { Server } from '../redis/server.js';
import { inspection } from './inspection.lua.js';

type HolderReply = [field: string, count: string, leftMs: number, info: string, token: string];
type Reply = [leftMs: number, time: number, listeners: number, string[], HolderReply[]];

export function inspectLock(
  server: Server,
  place: Place,
  asked: LockKind,
): Promise<LockInspection> {
  const { key, name, tagged, fairQueue, lockChannel, readWriteChannel } = place;
  const args = [
    tagged,
    fairQueue,
    place.sibling('waiters'),
    lockChannel,
    readWriteChannel,
  ] as const;
  return server.run(inspection.describe, place, [key], args, (reply) => {
    const [leftMs, time, listeners, waiters, holderReplies] = reply as Reply;
    const holders = holderReplies.map((it) => readHolder(name, Number(time), it));
    return {
      name,
      kind: (holders.find(({ kind }) => kind === 'write') ?? holders[0])?.kind ?? asked,
      locked: Number(leftMs) !== -2,
      remainingLeaseMs: Number(leftMs),
      holders,
      waiters: waiters.map(partyOf),
      listeners: Number(listeners),
    };
  });
}

export function forceOpen(
  server: Server,
  place: Place,
  seen: readonly LockHolder[],
): Promise<unknown> {
  const { key, tagged, fairQueue, lockChannel, readWriteChannel } = place;
  const fields = seen.map(({ owner, kind }) => (kind === 'write' ? `${owner}:write` : owner));
  const args = [fields.join('\n'), tagged, fairQueue, lockChannel, readWriteChannel] as const;
  return server.run(inspection.force, place, [key], args, Boolean);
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
