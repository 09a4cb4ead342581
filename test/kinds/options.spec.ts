import { inspect } from 'node:util';
import dayjs from 'dayjs';
import { DateTime, Duration, Interval } from 'luxon';
import moment from 'moment';
import { createLockClient, lockKey, LockUsageError } from 'nestjs-rlock/core';
import { describe, expect, it } from 'vitest';
import { failureOf } from '../support/promises.js';
import { scripts } from '../support/proxy.js';
import { open, useRedis } from '../support/use-redis.js';

const redis = useRedis();

/** The lease that Redis was asked for. */
async function leaseSent(call: object, client: object = {}): Promise<string[]> {
  const { locks, proxy } = await redis.proxied({ watchdogTimeout: 77_000, ...client });
  await locks.getLock('job').tryLock(call);
  expect(proxy.count(scripts)).toBe(1);
  return proxy.commands.at(-1)!.args.filter((arg) => /^\d{3,}$/.test(arg));
}

describe('a duration', () => {
  it.each([
    [5250.5, '5251'],
    ['5000', '5000'],
    [' 5000\n', '5000'],
    ['500ms', '500'],
    ['1.1s', '1100'],
    [' 30 S ', '30000'],
    ['5m', '300000'],
    ['5 MIN', '300000'],
    ['500MS', '500'],
    ['2 hours', '7200000'],
    ['1d', '86400000'],
    [2 ** 31 - 1, '2147483647'],
    ...[undefined, null, '', 0, -1, '-1'].map((renewed) => [renewed, '77000']),
  ])('of %j is a lease of %s ms', async (leaseTime, sent) => {
    expect(await leaseSent({ leaseTime })).toEqual([sent]);
  });

  it.each([
    ['1M', '1m'],
    [' 1.5 M ', '1.5m'],
  ])('of %j is refused, since it could be months', async (time, minutes) => {
    const problem = `is ambiguous: '${time}' could be minutes or months. Write '${minutes}'`;
    const lock = redis.client().getLock('job');
    await expect(lock.tryLock({ leaseTime: time })).rejects.toThrow(`leaseTime ${problem}`);
    expect(() => redis.client({ watchdogTimeout: time })).toThrow(`watchdogTimeout ${problem}`);
  });

  it('comes from the defaults when the call gives none', async () => {
    expect(await leaseSent({}, { defaults: { leaseTime: '9000' } })).toEqual(['9000']);
  });

  it.each([
    NaN,
    -5,
    2 ** 31,
    '5 parsecs',
    '-5s',
    '25d',
    '1.500s',
    '1m30s',
    'ms',
    '5,000',
    '5.000',
    '0x10',
    true,
    [5],
  ])('of %j is refused by name, and is never busy', async (value) => {
    const lock = redis.client().getLock('job');
    await lock.lock();
    for (const option of ['waitTime', 'leaseTime', 'holdAtLeast']) {
      const error = await failureOf(lock.tryLock({ [option]: value }));
      expect(error).toBeInstanceOf(LockUsageError);
      expect(error.message).toMatch(new RegExp(`^${option} must be`));
    }
    for (const option of ['watchdogTimeout', 'commandTimeout', 'shutdownTimeout']) {
      expect(() => redis.client({ [option]: value })).toThrow(`${option} must be`);
    }
  });
});

it('waits for defaults.waitTime, unless the call gives its own', async () => {
  const locks = redis.client({ defaults: { waitTime: 200 } });
  await locks.getLock('job').lock();
  expect((await failureOf(locks.withLock('job', () => {}))).waitedMs).toBeGreaterThanOrEqual(200);
  const patient = redis.client({ defaults: { waitTime: Infinity } });
  expect(await patient.getLock('job').tryLock({ waitTime: 0 })).toBeNull();
});

it.each([
  [['', () => {}], 'non-empty string'],
  [[undefined, () => {}], 'non-empty string'],
  [['x'.repeat(4097), () => {}], '4096 characters at most'],
  [['\uD800', () => {}], 'valid Unicode'],
  [['order:${id}', () => {}], "holds '${id}', which nothing has filled in"],
  [['order:#{0.id}:pay', () => {}], "holds '#{0.id}', which nothing has filled in"],
  [[[], () => {}], 'at least one part'],
  [[['job', undefined], () => {}], 'Part 1 of a lock name is undefined'],
  [['job', { leaseTime: 500, watchdogTimeout: 500 }, () => {}], 'not both'],
  [['job', { onLost: 'ignore' }, () => {}], "onLost must be 'throw' or 'return'"],
  [['job'], 'the function to run'],
  [['job', 500, () => {}], 'must be an object'],
  [['job', { wait: 500 }, () => {}], "have no 'wait'"],
  [['job', { signal: true }, () => {}], 'AbortSignal'],
  [['job', { reentrant: 'no' }, () => {}], 'true or false'],
])('rejects bad call %#, and takes nothing', async (args, message) => {
  const locks: any = redis.client();
  await expect(locks.withLock(...args)).rejects.toThrow(message);
  expect(await redis.admin.dbsize()).toBe(0);
});

it.each([
  [{ redis: undefined }, 'redis must be a URL'],
  [{ redis: '' }, 'redis must be a URL'],
  [{ redis: 'http://localhost' }, 'redis must be a URL'],
  [{ redis: { url: 'redis://localhost' } }, 'have no url'],
  [{ redis: { port: 'six' } }, 'redis.port must be'],
  [{ watchdog: 5000 }, "have no 'watchdog'"],
  [{ wakeUp: 'push' }, "wakeUp must be 'pubsub' or 'poll'"],
  [{ replicas: { count: 1, timeout: 0 } }, 'replicas.timeout must be'],
  [{ replicas: {} }, 'replicas.count is missing'],
  [{ nodes: 'redis://localhost' }, 'nodes must be an array'],
])('refuses the options %j', (options, message) => {
  expect(() => createLockClient({ redis: redis.server.url, ...(options as any) })).toThrow(message);
});

it('takes a hash tag in a name, and a part that looks like a placeholder', () => {
  const locks = redis.client();
  expect(locks.getLock('{order}:#7:$').name).toBe('{order}:#7:$');
  expect(locks.getLock(['order', '${id}']).name).toBe('order:$%7Bid%7D');
});

it('takes settings as the environment gives them', async () => {
  const { host, port, url } = redis.server;
  for (const source of [
    ` ${url}\n`,
    `${host}:${port}`,
    { host: ` ${host}`, port: `${port}` as any },
  ]) {
    const locks = open({ redis: source }, { prefix: 'app: ', wakeUp: ' Poll' as any });
    expect(await locks.withLock('job', () => redis.admin.keys('*'))).toEqual(['app:job']);
  }
});

it('shows no password when a client, a lock or a handle is logged', async () => {
  await redis.admin.acl('SETUSER', 'app', 'on', '>s3cret', '~*', '&*', '+@all');
  const locks = open({ redis: redis.server.url.replace('//', '//app:s3cret@') });
  const things = [
    locks,
    locks.getLock('a'),
    locks.getSemaphore('b'),
    await locks.getLock('c').lock(),
  ];
  expect(inspect(things, { depth: null }) + JSON.stringify(things)).not.toContain('s3cret');
});

it.each<[(locks: any) => unknown, string]>([
  [(locks) => locks.getLimiter('job', 0), 'limit must be a whole number from 1 to 10000'],
  [(locks) => locks.getLimiter('job'), 'limit is missing'],
  [(locks) => locks.getMultiLock(['a', 'b']), 'a single array'],
  [(locks) => locks.getJob('job', { attempts: 0 }), 'attempts must be'],
  [(locks) => locks.getJob('job', { overlap: 'wait' }), 'overlap must be'],
  [(locks) => locks.getJob('job', { catchup: true }), "have no 'catchup'"],
  [(locks) => locks.getJob('job').run(new Date(NaN), () => {}), 'A tick must be'],
  [(locks) => locks.getJob('job').run('1000', () => {}), 'A tick must be'],
  [(locks) => locks.getLeaderElection('job', { watchdogTimeout: 1 }), 'watchdogTimeout must be'],
  [(locks) => locks.getSemaphore('job').expire(), 'needs a time'],
  [(locks) => locks.getLock('job').lock({ releaseOnError: true }), "have no 'releaseOnError'"],
])('refuses bad use %#, and writes nothing', async (use, message) => {
  const error = await failureOf((async () => use(redis.client()))());
  expect(error).toBeInstanceOf(LockUsageError);
  expect(error.message).toContain(message);
  expect(await redis.admin.dbsize()).toBe(0);
});

describe('a date in a name', () => {
  const instant = new Date('2026-01-01T00:00:00Z');
  const inTokyo = DateTime.fromJSDate(instant, { zone: 'Asia/Tokyo' });
  class OffsetDate extends Date {
    override toISOString = () => inTokyo.toISO()!;
  }

  it.each([
    ['luxon', inTokyo],
    ['a luxon interval', Interval.after(inTokyo, { days: 1 })],
    ['moment', moment(instant)],
    ['dayjs', dayjs(instant)],
    ['a Date that writes its offset', new OffsetDate(instant)],
    [
      'Temporal',
      { [Symbol.toStringTag]: 'Temporal.ZonedDateTime', toString: (): string => 'zoned' },
    ],
  ])('is refused if it has a time zone: %s', async (_what, date) => {
    const error = await failureOf(redis.client().withLock(['day', date], () => {}));
    expect(error).toBeInstanceOf(LockUsageError);
    expect(error.message).toMatch(/^Part 1 of a lock name .* pass a Date/);
  });

  it('gives one name once it is converted as the error says', () => {
    const dates = [
      inTokyo.toJSDate(),
      moment(instant).utcOffset(9).toDate(),
      dayjs(instant).toDate(),
    ];
    for (const date of dates) expect(lockKey(date)).toBe('2026-01-01T00%3A00%3A00.000Z');
  });

  it('may be a duration, which has no zone', () => {
    expect(lockKey(Duration.fromObject({ hours: 1 }), moment.duration(1, 'h'))).toBe('PT1H:PT1H');
  });
});
