import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { AGES } from '../support/clients.js';
import { usePostgres } from './support.js';

const postgres = usePostgres();
const DAY_MS = 86_400_000;

// Before the library is loaded, since it keeps the `Date.now` that it finds.
vi.hoisted(() => vi.useFakeTimers({ toFake: ['Date'], shouldAdvanceTime: true }));

function skewClock(ms: number): void {
  vi.setSystemTime(vi.getRealSystemTime() + ms);
  onTestFinished(() => void vi.setSystemTime(vi.getRealSystemTime()));
}

describe.each([
  ['ahead', DAY_MS],
  ['behind', -DAY_MS],
])('a replica whose clock is a day %s', (_, skewMs) => {
  it("gets a lease and a token that follow the server's clock", async () => {
    const db = await postgres.database();
    skewClock(skewMs);
    const before = await db.time();
    const { fencingToken } = await db.client().getFencedLock('order').lock({ leaseTime: AGES });
    const { remainingLeaseMs } = await db.client().getFencedLock('order').inspect();
    const after = (await db.time()) + 1;

    expect(fencingToken / 1000).toBeGreaterThanOrEqual(before - 1);
    expect(fencingToken / 1000).toBeLessThanOrEqual(after + 1);
    expect(Math.abs(remainingLeaseMs - AGES)).toBeLessThanOrEqual(after - before);
  });

  it("takes another's lock only once it has lapsed", async () => {
    const db = await postgres.database();
    const other = db.client();
    const held = await other.getLock('held').lock();
    await other.getLock('lapsing').lock({ leaseTime: 1000 });
    skewClock(skewMs);

    const locks = db.client();
    expect(await locks.withLock('lapsing', { waitTime: Infinity }, () => 'entered')).toBe(
      'entered',
    );
    expect(await locks.getLock('held').tryLock()).toBeNull();
    await held.unlock();
  });
});

it("is not affected by the database's time zone or date style", async () => {
  const db = await postgres.database();
  await db.query(`ALTER DATABASE ${db.name} SET timezone = 'Pacific/Kiritimati';
    ALTER DATABASE ${db.name} SET datestyle = 'SQL, DMY'`);
  await db.client().getLock('order').lock({ leaseTime: AGES });
  const [{ seconds }] = await db.query(
    'SELECT extract(epoch FROM expires_at - now())::float8 AS seconds FROM rlock_records',
  );
  expect(Math.round(seconds / 3600)).toBe(0);
  expect(seconds).toBeGreaterThan(0);
  expect(await db.client().getLock('order').tryLock()).toBeNull();
});
