import { describe, expect, it, vi } from 'vitest';
import { documentedRights } from '../topology/documented-rights.js';
import { startProxy } from '../support/proxy.js';
import { lacks, startRoundRobin, startTwemproxy } from '../support/real-proxies.js';
import { type RedisServer, startRedis } from '../support/redis-server.js';
import { startCluster, startReplicated, startSentinel } from '../support/topologies.js';
import { rlock } from './rlock.js';

const EVICTS = ['--maxmemory', '100mb', '--maxmemory-policy', 'volatile-lru'];
const DURABLE = ['--appendonly', 'yes', '--appendfsync', 'always'];

async function doctor(url: string, ...args: string[]) {
  const { code, stdout, stderr } = await rlock(
    ['doctor', '--json', '--timeout', '20000', ...args],
    url,
  );
  expect(stderr).toBe('');
  const { unsafe, findings } = JSON.parse(stdout);
  expect(code).toBe(unsafe ? 1 : 0);
  const where = (field: string, value: string): any[] =>
    findings.filter((it: any) => it[field] === value);
  return {
    unsafe,
    where,
    of: (check: string) => where('check', check)[0],
    // A busy machine can make the round trip slow.
    having: (status: string) =>
      where('status', status)
        .map(({ check }) => check)
        .filter((check) => check !== 'round trip'),
  };
}

const finding = (status: string, found: string, advice?: string) => ({
  status,
  found: expect.stringContaining(found),
  ...(advice && { advice: expect.stringContaining(advice) }),
});

async function userOf({ admin, host, port }: RedisServer, rights: string[]) {
  await admin.call('ACL', 'SETUSER', 'app', 'reset', 'resetchannels', 'on', '>secret', ...rights);
  return `redis://app:secret@${host}:${port}`;
}

async function expectKeys(servers: readonly RedisServer[], expected: string[] = []) {
  for (const { admin } of servers) expect(await admin.keys('*')).toEqual(expected);
}

describe('on one server', () => {
  it('passes a durable one, and leaves nothing there', async () => {
    const redis = await startRedis({ args: DURABLE });
    expect((await doctor(redis.url)).having('ok')).toEqual([
      'locking',
      'eviction',
      'persistence',
      'replicas',
      'rights',
      'pub/sub',
      'clock',
      'proxy',
    ]);
    await expectKeys([redis]);

    await redis.admin.config('SET', 'appendfsync', 'everysec');
    expect((await doctor(redis.url)).of('persistence')).toMatchObject(finding('warn', 'everysec'));
  });

  it('warns of one that evicts, fails it once it is nearly full, and says what to set', async () => {
    const redis = await startRedis({ args: EVICTS });
    expect((await doctor(redis.url)).of('eviction')).toMatchObject(
      finding('warn', 'once memory is nearly full'),
    );

    await redis.admin.setrange('cache', 20_000_000, '.');
    await redis.admin.config(
      'SET',
      'maxmemory',
      Math.round(1.05 * Number(await redis.info('used_memory'))),
    );
    const { code, stdout } = await rlock(['doctor', '--timeout', '20000'], redis.url);
    expect(stdout).toMatch(
      /fail +eviction +The policy is volatile-lru.*\n +Set maxmemory-policy noeviction/,
    );
    expect(stdout).toMatch(/warn +persistence +There is no append-only file/);
    expect(stdout).toContain('Locks are not safe here.');
    expect(code).toBe(1);

    await redis.admin.config('SET', 'maxmemory', '0');
    expect((await doctor(redis.url)).having('warn')).toEqual(['eviction', 'persistence']);
  });

  it('fails one whose memory is full', async () => {
    const { of } = await doctor((await startRedis({ args: ['--maxmemory', '1'] })).url);
    expect(of('locking')).toMatchObject(finding('fail', 'OOM'));
    expect(of('eviction')).toMatchObject(finding('warn', 'of maxmemory'));
  });

  it('names the rights that are missing, and what it cannot find out without them', async () => {
    const redis = await startRedis({ args: DURABLE });
    const whole = await userOf(redis, documentedRights('everything'));
    const allowed = await doctor(whole, '--prefix', 'app:');
    expect([allowed.having('fail'), allowed.having('warn')]).toEqual([[], []]);
    expect(allowed.of('persistence')).toMatchObject(
      finding('unknown', 'appendfsync cannot be read'),
    );
    expect((await doctor(whole, '--prefix', 'other:')).having('fail')).toEqual([
      'locking',
      'rights',
    ]);

    const few = await userOf(redis, [...documentedRights(), '-info', '-zadd']);
    const { of, having } = await doctor(few, '--prefix', 'app:');
    expect(of('rights')).toMatchObject(finding('warn', 'ZADD; the keys of the fenced lock'));
    expect(of('pub/sub')).toMatchObject(finding('warn', 'NOPERM', '&redisson_*'));
    expect(having('unknown')).toEqual(['eviction', 'persistence', 'replicas', 'proxy']);
    await expectKeys([redis]);
  });

  it('names what does not work where scripts cannot read the time', async () => {
    const { of } = await doctor((await startRedis({ args: ['--rename-command', 'TIME', ''] })).url);
    expect(of('locking')).toMatchObject(finding('ok', 'taken and released'));
    expect(of('clock')).toMatchObject(
      finding('warn', 'jobs, leaders and deadlock detection do not'),
    );
  });

  it('warns of a clock that differs, and of a slow link', async () => {
    const proxy = await startProxy(await startRedis());
    proxy.delay(60);
    vi.stubEnv(
      'NODE_OPTIONS',
      '--import=data:text/javascript,Date.now=(now=>()=>now()+60000)(Date.now)',
    );
    const outcome = doctor(proxy.url);
    vi.unstubAllEnvs();
    const { of } = await outcome;
    expect(of('clock')).toMatchObject(finding('warn', 's behind'));
    expect(of('round trip')).toMatchObject(finding('warn', 'ms from here'));
    expect(of('proxy')).toMatchObject(finding('ok', 'through a proxy'));
  });
});

it('weighs the replicas behind a Sentinel against those that the app waits for', async () => {
  const set = await startSentinel();
  const { url } = set.sentinels[0]!;
  const waitingFor = async (count: string) =>
    (await doctor(url, '--sentinel', set.name, '--replicas', count)).of('replicas');
  expect(await waitingFor('0')).toMatchObject(
    finding('warn', 'failover', 'Leave the replicas option out'),
  );
  expect((await doctor(url, '--sentinel', set.name)).of('replicas')).toMatchObject(
    finding('ok', 'Each confirms'),
  );
  expect(await waitingFor('2')).toMatchObject(finding('ok', 'online: 2'));
  expect(await waitingFor('3')).toMatchObject(finding('fail', 'no lock is granted'));
  expect((await doctor(url)).of('replicas')).toMatchObject(finding('fail', 'is a Sentinel'));
  await expectKeys([await set.primary()], ['rlock:replicas']);
});

it('checks every primary of a cluster', async () => {
  const { nodes } = await startCluster();
  const { admin, host, port } = nodes[2]!;
  await admin.config('SET', 'maxmemory', '100mb');
  await admin.config('SET', 'maxmemory-policy', 'allkeys-lru');
  const { where, having } = await doctor(nodes[0]!.url);
  const evicting = where('check', 'eviction').filter(({ status }) => status !== 'ok');
  expect(evicting).toMatchObject([{ server: `${host}:${port}`, status: 'warn' }]);
  expect(having('warn').map(String).toSorted()).toEqual([
    'eviction',
    'persistence',
    'persistence',
    'persistence',
  ]);
  expect(having('fail')).toEqual([]);
  expect(having('unknown')).toEqual([]);
  await expectKeys(nodes);
});

it('says that a failover is not protected where WAIT is refused', async () => {
  const { primary } = await startReplicated(1);
  const { of } = await doctor(await userOf(primary, ['~*', '&*', '+@all', '-wait']));
  expect(of('replicas')).toMatchObject(finding('warn', 'second holder', 'Grant +wait'));
});

describe.skipIf(lacks('nutcracker') || lacks('haproxy'))('behind a proxy', () => {
  it('checks every shard of twemproxy', async () => {
    const shards = [await startRedis(), await startRedis({ args: EVICTS })];
    const { of, where } = await doctor((await startTwemproxy(shards)).url);
    expect(where('status', 'fail')).toMatchObject([
      { server: expect.stringContaining(`port ${shards[1]!.port}`), check: 'eviction' },
    ]);
    expect(of('proxy')).toMatchObject(finding('warn', '2 shards', 'auto_eject_hosts'));
    expect(of('pub/sub')).toMatchObject(
      finding('warn', 'subscribing is refused', "wakeUp: 'poll'"),
    );
    await expectKeys(shards);
  });

  it('fails a twemproxy that ignores hash tags', async () => {
    const shards = [await startRedis(), await startRedis()];
    const { of } = await doctor((await startTwemproxy(shards, { hashTags: false })).url);
    expect(of('proxy')).toMatchObject(finding('fail', 'different ones', 'hash_tag'));
  });

  it('fails an HAProxy that balances over independent servers', async () => {
    const servers = [await startRedis(), await startRedis()];
    const { of } = await doctor((await startRoundRobin(servers)).url);
    expect(of('proxy')).toMatchObject(finding('fail', 'each can grant the same lock'));
  });
});
