// twemproxy and HAProxy as teams run them. Each stops with the spec file.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { connect } from 'node:net';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { freePort, killOnExit } from '#scripts/children';
import { stopAtEnd } from './cleanup.js';
import { until } from './until.js';

const host = '127.0.0.1';

export interface Endpoint {
  readonly host: string;
  readonly port: number;
  readonly url: string;
}

export function pathOf(program: string): string | undefined {
  const folders = [...(process.env.PATH ?? '').split(delimiter), '/usr/sbin'];
  return folders.map((folder) => join(folder, program)).find((path) => existsSync(path));
}

/** Whether to skip the tests that need `program`. CI never does. */
export function lacks(program: 'nutcracker' | 'haproxy' | 'pgbouncer'): boolean {
  return !pathOf(program) && process.env.CI !== 'true';
}

/** Resolves once the proxy takes connections, and its log has what `isReady` looks for. */
async function start(
  program: string,
  configOf: (port: number) => string[],
  argsOf: (file: string) => string[],
  isReady: (log: string) => boolean = () => true,
): Promise<Endpoint> {
  const folder = await mkdtemp(join(tmpdir(), 'rlock-proxy-'));
  stopAtEnd(() => rm(folder, { recursive: true }));
  const [file, port] = [join(folder, 'config'), await freePort()];
  await writeFile(file, `${configOf(port).join('\n')}\n`);

  const child = spawn(pathOf(program) ?? program, argsOf(file), {
    stdio: ['ignore', 'ignore', 'pipe'],
  });
  await once(child, 'spawn');
  killOnExit(child);
  const closed = once(child, 'close');
  stopAtEnd(async () => {
    child.kill('SIGKILL');
    await closed;
  });
  let log = '';
  child.stderr.setEncoding('utf8').on('data', (text: string) => (log += text));
  await until(async () => {
    const socket = connect(port, host);
    await once(socket, 'connect').finally(() => socket.destroy());
    return isReady(log);
  }).catch((cause: unknown) => {
    throw new Error(`${program} did not start:\n${log}`, { cause });
  });
  return { host, port, url: `redis://${host}:${port}` };
}

/** With its default hash, which is not the slot. Without `hashTags` it is set up wrongly for locks. */
export async function startTwemproxy(
  shards: readonly Endpoint[],
  { hashTags = true } = {},
): Promise<Endpoint> {
  const stats = ['--stats-addr', host, '--stats-port', String(await freePort())];
  return start(
    'nutcracker',
    (port) => [
      'locks:',
      `  listen: ${host}:${port}`,
      '  redis: true',
      ...(hashTags ? ['  hash_tag: "{}"'] : []),
      '  servers:',
      ...shards.map((shard, index) => `    - ${shard.host}:${shard.port}:1 shard${index}`),
    ],
    (file) => ['--conf-file', file, '--output', `${file}.log`, ...stats],
  );
}

function startHaproxyWith(rules: string[], isReady?: (log: string) => boolean): Promise<Endpoint> {
  return start(
    'haproxy',
    (port) => [
      'global',
      '  maxconn 100',
      'listen locks',
      `  bind ${host}:${port}`,
      '  mode tcp',
      '  timeout connect 5s',
      '  timeout client 60s',
      '  timeout server 60s',
      ...rules.map((rule) => `  ${rule}`),
    ],
    (file) => ['-db', '-f', file],
    isReady,
  );
}

/** Sends connections to whichever server is the primary. */
export function startHaproxy(servers: readonly Endpoint[]): Promise<Endpoint> {
  return startHaproxyWith(
    [
      'timeout check 5s',
      'option tcp-check',
      'tcp-check send "ROLE\\r\\n"',
      'tcp-check expect string master',
      ...servers.map(
        (it, index) => `server node${index} ${it.host}:${it.port} check inter 100 fall 1 rise 1`,
      ),
    ],
    // Every server counts as up until its first check.
    (log) => log.split('is DOWN').length >= servers.length,
  );
}

/** An HAProxy that is set up wrongly for locks: it gives each connection to the next server. */
export function startRoundRobin(servers: readonly Endpoint[]): Promise<Endpoint> {
  return startHaproxyWith([
    'balance roundrobin',
    ...servers.map((it, index) => `server node${index} ${it.host}:${it.port}`),
  ]);
}
