import { expect, it } from 'vitest';
import type {
  ReplicaInfo,
  ServerInfo,
} from '../../libs/core/src/stores/redis/server/primary/info.js';
import { ReplicaSet } from '../../libs/core/src/stores/redis/server/primary/replica-set.js';

/** A reading of a primary at `offset`, with the offset of each replica. */
function info(
  offset: number,
  replicas: Record<string, number | Partial<ReplicaInfo>>,
  usedBytes = 0,
) {
  const listed = Object.entries(replicas).map(([address, it]) => {
    const fields = typeof it === 'number' ? { offset: it } : it;
    return { address, isOnline: true, offset, silentSeconds: 0, ...fields };
  });
  return { offset, replicas: listed, usedBytes } as unknown as ServerInfo;
}

function setOf(...readings: ServerInfo[]) {
  const set = new ReplicaSet([], 0);
  for (const reading of readings) set.update(reading, 0);
  return set;
}

it('requires every replica that is online, and none that is being sent the data', () => {
  expect(setOf(info(9, { a: 9, b: 9, c: { isOnline: false } })).required).toBe(2);
});

it.each([
  ['has gone', info(9, { a: 9 })],
  ['is behind', info(12, { a: 12, b: 9 })],
])('waits 3.5 s for a replica that %s', (_, reading) => {
  const set = setOf(info(9, { a: 9, b: 9 }), reading);
  expect([set.required, set.hasOverdue(3499), set.hasOverdue(3500)]).toEqual([2, false, true]);
  set.stopWaitingForOverdue(3500);
  expect([set.required, set.hasMissing, set.hasOverdue(60_000)]).toEqual([1, false, false]);
});

it('pauses for one that has gone although another has come, and not once it is back', () => {
  const set = setOf(info(9, { a: 9 }), info(9, { b: 9 }));
  expect(set.hasMissing).toBe(true);
  set.update(info(9, { a: { isOnline: false }, b: 9 }), 100);
  expect([set.hasMissing, set.required]).toEqual([false, 1]);
});

it('pauses again when a lagging replica goes, since it may have been promoted', () => {
  const set = setOf(info(12, { a: 12, b: 9 }));
  set.stopWaitingForOverdue(3500);
  set.update(info(12, { a: 12 }), 4000);
  expect(set.hasMissing).toBe(true);
});

it('counts a lagging replica again only once it is within one reading of the primary', () => {
  const set = setOf(info(20, { a: 20, b: 10 }));
  set.stopWaitingForOverdue(3500);
  const required = [
    info(30, { a: 30, b: 15 }),
    info(40, { a: 40, b: 25 }),
    info(50, { a: 50, b: 40 }),
  ].map((reading) => (set.update(reading, 4000), set.required));
  expect(required).toEqual([1, 1, 2]);
});

it('does not wait again for a replica that has long been silent', () => {
  const set = setOf(info(12, { a: 12, b: { offset: 9, silentSeconds: 5 } }));
  expect(set.hasOverdue(0)).toBe(true);
});

it.each([
  { what: 'is frozen', offset: 9, usedBytes: 1e9, required: 1 },
  { what: 'froze before the first write', offset: 0, usedBytes: 1e6, required: 1 },
  { what: 'is loading a large copy', offset: 0, usedBytes: 1e9, required: 0 },
])('requires $required of one replica that $what', ({ offset, usedBytes, required }) => {
  const set = setOf(info(12, { a: offset }, usedBytes));
  set.stopWaitingForOverdue(3500);
  expect([set.required, set.areAllLagging]).toEqual([required, required === 1]);
});
