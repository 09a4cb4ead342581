import { spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createLockClient, type LockClient } from 'nestjs-rlock/core';
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { testOptions } from '../support/clients.js';
import { startProxy } from '../support/proxy.js';
import { type RedisServer, startRedis } from '../support/redis-server.js';
import { until } from '../support/until.js';
import { rlock, startRlock } from './rlock.js';

let redis: RedisServer;
let locks: LockClient;
const shell = (script: string) => ['--', 'sh', '-c', script];

beforeAll(async () => {
  redis = await startRedis();
  locks = createLockClient({ redis: redis.url, ...testOptions({}, []) });
});
afterAll(() => locks.close());

describe('rlock run', () => {
  it('holds the lock while the command runs, and passes on its streams and exit code', async () => {
    const job = startRlock(['run', 'a', ...shell('echo in; read x; echo "$x"; exit 3')], redis.url);
    await job.said('in');
    expect((await locks.getLock('a').inspect()).holders).toMatchObject([{ label: 'rlock run sh' }]);
    job.child.stdin.end('typed\n');
    expect(await job.ended).toMatchObject({ code: 3, stdout: 'in\ntyped\n' });
    expect(await redis.admin.exists('a')).toBe(0);
  });

  it('passes arguments as text, with no shell', async () => {
    const { stdout } = await rlock(['run', 'b', '--', 'echo', '$HOME; x', '--json'], redis.url);
    expect(stdout).toBe('$HOME; x --json\n');
  });

  it.each([
    { PWD: undefined, OLDPWD: undefined, SHLVL: undefined, _: undefined, PATH: undefined },
    { PWD: '/elsewhere', OLDPWD: '/gone', SHLVL: '7', _: 'x', IFS: ':', OPTIND: 'x', PPID: '1' },
    { 'a.b': '1', '-c': ' two\nlines ', 'BASH_FUNC_echo%%': '() { :; }', EMPTY: '', PS1: '$ ' },
  ])('passes on the environment and the arguments unchanged: %j', async (env) => {
    const print = 'JSON.stringify([process.env, process.argv0, process.argv.slice(1)])';
    const words = ['', 'a=b', '-i', '"\n*'];
    const job = startRlock(
      ['run', 'env', '--', process.execPath, '-p', print, ...words],
      redis.url,
      env,
    );
    const given = { ...process.env, REDIS_URL: redis.url, RLOCK_POSTGRES_URL: '', ...env };
    expect(JSON.parse((await job.ended).stdout)).toEqual([given, process.execPath, words]);
  });

  it.each(['a=b', '-a'])('runs a program that is named %s', async (name) => {
    const folder = mkdtempSync(join(tmpdir(), 'rlock-'));
    onTestFinished(() => rmSync(folder, { recursive: true }));
    symlinkSync(process.execPath, join(folder, name));
    const args = ['run', 'named', '--', name, '-p', 'process.argv0'];
    expect(await startRlock(args, redis.url, { PATH: folder }).ended).toEqual({
      code: 0,
      stdout: `${name}\n`,
      stderr: '',
    });
  });

  it('gives the command a process group of its own, and only the standard streams', async () => {
    const script = 'kill -0 -$$ && echo leader; for fd in 3 4; do (: >&$fd) && echo $fd; done';
    expect((await rlock(['run', 'own', ...shell(script)], redis.url)).stdout).toBe('leader\n');
  });

  it('waits for the lock, or gives up as told, without running the command', async () => {
    const held = await locks.getLock('c').lock();
    const once = ['run', 'c', '--wait', '0'];
    expect(await rlock([...once, ...shell('echo ran')], redis.url)).toMatchObject({
      code: 75,
      stdout: '',
    });
    expect(await rlock([...once, '--busy-exit', '0', ...shell('echo ran')], redis.url)).toEqual({
      code: 0,
      stdout: '',
      stderr: '',
    });
    const patient = startRlock(['run', 'c', '--wait', '5m', ...shell('echo ran')], redis.url);
    const interrupted = startRlock(['run', 'c', ...shell('echo ran')], redis.url);
    await until(async () => (await locks.getLock('c').inspect()).waiters.length === 2);
    interrupted.child.kill('SIGINT');
    expect(await interrupted.ended).toMatchObject({ code: 130, stdout: '' });
    await held.unlock();
    expect(await patient.ended).toMatchObject({ code: 0, stdout: 'ran\n' });
  });

  it('passes a signal on, and releases once the command has ended', async () => {
    const job = startRlock(['run', 'd', ...shell('echo in; exec sleep 600')], redis.url);
    await job.said('in');
    job.child.kill('SIGTERM');
    expect(await job.ended).toMatchObject({ code: 143 });
    expect(await redis.admin.exists('d')).toBe(0);
  });

  it("keeps the lock while a signalled command's children clean up", async () => {
    const worker = 'trap "echo cleaning; read x; exit" TERM; echo in; while :; do sleep 0.1; done';
    const args = ['run', 'h', '--kill-after', '50000', ...shell(`sh -c '${worker}'; echo never`)];
    const job = startRlock(args, redis.url);
    await job.said('in');
    job.child.kill('SIGTERM');
    await job.said('cleaning');
    expect(await locks.getLock('h').tryLock({ waitTime: 300 })).toBeNull();
    job.child.stdin.end('\n');
    expect(await job.ended).toMatchObject({ code: 143 });
  });

  it('goes on renewing after Ctrl-Z', async () => {
    const job = startRlock(['run', 'i', ...shell('echo in; read x')], redis.url);
    await job.said('in');
    job.child.kill('SIGTSTP');
    job.child.stdin.end('\n');
    expect(await job.ended).toMatchObject({ code: 0 });
  });

  it('stops the command and its children when the lock is lost, even if they ignore SIGTERM', async () => {
    const options = ['--watchdog', '3000', '--kill-after', '100'];
    const job = startRlock(
      ['run', 'e', ...options, ...shell('trap "" TERM; sleep 600 & echo in; wait')],
      redis.url,
    );
    await job.said('in');
    await locks.getLock('e').forceUnlock();
    expect(await job.ended).toMatchObject({
      code: 70,
      stderr: expect.stringMatching(/^rlock: Lock "e" was lost: .*\n$/),
    });
  });

  it('counts from 1 with --fencing counter', async () => {
    const args = ['run', 'counted', '--kind', 'fenced', '--fencing', 'counter'];
    expect((await rlock([...args, ...shell('echo $RLOCK_FENCING_TOKEN')], redis.url)).stdout).toBe(
      '1\n',
    );
  });

  it('gives a fenced command its token', async () => {
    const args = ['run', 'f', '--kind', 'fenced', ...shell('echo $RLOCK_FENCING_TOKEN')];
    const { stdout } = await rlock(args, redis.url);
    expect(stdout).toBe(`${await redis.admin.get('redisson_lock_token:{f}')}\n`);
  });

  it.each(['./no-such-command', 'no-such-command'])(
    'says that there is no %s, and releases',
    async (file) => {
      expect(await rlock(['run', 'g', '--', file], redis.url)).toMatchObject({
        code: 127,
        stderr: `rlock: cannot run ${file}: ENOENT\n`,
      });
      expect(await redis.admin.exists('g')).toBe(0);
    },
  );

  it.each(['/', '/dev/null/x', './package.json'])('says that it cannot run %s', async (file) => {
    expect(await rlock(['run', 'j', '--', file], redis.url)).toMatchObject({
      code: 126,
      stderr: expect.stringContaining(`cannot run ${file}`),
    });
  });

  it.concurrent.each(['reentrant', 'fair', 'read', 'write'])('renews a %s lock', async (kind) => {
    const name = `renewed-${kind}`;
    const args = ['run', name, '--kind', kind, '--watchdog', '3s', ...shell('echo in; read x')];
    const job = startRlock(args, redis.url);
    await job.said('in');
    // This key outlasts the lease with which the command started.
    await redis.admin.set(`${name}-lease`, 1, 'PX', 3000);
    await until(async () => !(await redis.admin.exists(`${name}-lease`)));
    job.child.stdin.end('\n');
    expect(await job.ended).toMatchObject({ code: 0, stderr: '' });
  });

  it('leaves a daemon that the command has started, and no process of its own', async () => {
    const script = 'sleep 600 >/dev/null 2>&1 & echo $! $PPID';
    const { code, stdout } = await rlock(['run', 'k', ...shell(script)], redis.url);
    const [daemon, guard] = stdout.split(' ').map(Number);
    onTestFinished(() => void process.kill(daemon!));
    expect([code, isRunning(daemon!), isRunning(guard!)]).toEqual([0, true, false]);
  });
});

describe.concurrent('the command of rlock run does not outlive the lock', () => {
  /** Only SIGKILL ends it, and `--kill-after` alone would send that long after the lease. */
  async function startStubborn(name: string, url = redis.url, killAfter = '10m') {
    const script =
      '(trap "" TERM; echo "$$ $PPID in"; exec sleep 60) & trap "echo asked" TERM; wait; wait';
    const options = ['--watchdog', '4s', '--kill-after', killAfter];
    const job = startRlock(['run', name, ...options, ...shell(script)], url);
    await job.said(' in');
    const [group, guard] = job.output.stdout.split(' ').map(Number);
    return { ...job, pid: job.child.pid!, group: group!, guard: guard! };
  }

  async function expectDeadOnceFree(name: string, group: number) {
    await locks.getLock(name).withLock({ waitTime: '30s' }, () => {
      expect(processes().filter((it) => it.group === group)).toEqual([]);
    });
  }

  it.each([
    ['rlock', 1],
    ["rlock's process group", -1],
  ])('when %s is killed', async (name, sign) => {
    const job = await startStubborn(name);
    process.kill(sign * job.pid, 'SIGKILL');
    await expectDeadOnceFree(name, job.group);
    expect(await job.ended).toMatchObject({
      stdout: expect.stringContaining('asked'),
      stderr: 'rlock: the command was stopped, because rlock itself was killed\n',
    });
  });

  it('when rlock is killed just as the command starts', async () => {
    const script = 'read rlock; kill -9 $rlock; exec sleep 600';
    const job = startRlock(['run', 'at-once', '--watchdog', '1h', ...shell(script)], redis.url);
    job.child.stdin.end(`${job.child.pid}\n`);
    expect((await job.ended).stderr).toContain('rlock itself was killed');
  });

  it('when rlock is stopped', async () => {
    const job = await startStubborn('stopped');
    job.child.kill('SIGSTOP');
    await expectDeadOnceFree('stopped', job.group);
    job.child.kill('SIGCONT');
    expect(await job.ended).toMatchObject({
      code: 70,
      stdout: expect.stringContaining('asked'),
      stderr: expect.stringContaining('its lock was not renewed in time'),
    });
  });

  it('when rlock cannot reach Redis', async () => {
    const proxy = await startProxy(redis);
    const job = await startStubborn('cut-off', proxy.url);
    await proxy.stop();
    await expectDeadOnceFree('cut-off', job.group);
    expect(await job.ended).toMatchObject({ code: 70 });
  });

  it('when the guard is killed', async () => {
    const job = await startStubborn('unguarded', redis.url, '100');
    process.kill(job.guard, 'SIGKILL');
    await expectDeadOnceFree('unguarded', job.group);
    expect(await job.ended).toMatchObject({
      code: 70,
      stderr: expect.stringContaining('its guard process ended (SIGKILL)'),
    });
  });

  it('when the guard is killed before it can report the start', async () => {
    // Stops the guard as `spawn` returns, so that the command's first act always comes first.
    const pause = `
      import { ChildProcess } from 'node:child_process';
      const { spawn } = ChildProcess.prototype;
      if (process.send) ChildProcess.prototype.spawn = function (options) {
        spawn.call(this, options);
        process.kill(process.pid, 'SIGSTOP');
      };`;
    const script = 'trap "" TERM; kill -9 $PPID; echo "$$ in"; exec sleep 60';
    const job = startRlock(['run', 'early', '--kill-after', '2s', ...shell(script)], redis.url, {
      NODE_OPTIONS: `--import=data:text/javascript,${encodeURIComponent(pause)}`,
    });
    await job.said(' in');
    await expectDeadOnceFree('early', Number.parseInt(job.output.stdout));
    expect(await job.ended).toMatchObject({ code: 70 });
  });

  it('when the guard is killed, and rlock cannot reach Redis', async () => {
    const proxy = await startProxy(redis);
    const job = await startStubborn('both', proxy.url);
    process.kill(job.guard, 'SIGKILL');
    await proxy.stop();
    await expectDeadOnceFree('both', job.group);
    expect(await job.ended).toMatchObject({ code: 70 });
  });
});

/** Those that can still run. A dead orphan stays in the list until something reaps it. */
function processes() {
  const { stdout } = spawnSync('ps', ['-A', '-o', 'pid=,pgid=,stat='], { encoding: 'utf8' });
  const rows = stdout
    .trim()
    .split('\n')
    .map((row) => row.trim().split(/\s+/));
  const live = rows.filter(([, , state]) => !state!.startsWith('Z'));
  return live.map(([pid, group]) => ({ pid: Number(pid), group: Number(group) }));
}

function isRunning(pid: number): boolean {
  return processes().some((it) => it.pid === pid);
}
