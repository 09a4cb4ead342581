import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { availableParallelism, cpus, totalmem, type } from 'node:os';
import { join } from 'node:path';
import { NODE_PEERS, REDISSON, type Contender } from '../contenders.js';
import { JAVA, PEERS, ROOT } from '../paths.js';
import type { Store } from '../rig/servers.js';

function versionIn(folder: string): string {
  return JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8')).version;
}

function redissonVersion(): string {
  const pom = readFileSync(join(JAVA, 'pom.xml'), 'utf8');
  const [java] = execFileSync('java', ['--version'], { encoding: 'utf8' }).match(/^\S+ \S+/)!;
  return `Redisson ${pom.match(/<redisson\.version>(.+?)</)![1]} on ${java}`;
}

export function describeMachine(serverVersion: string): string {
  const cores = `${availableParallelism()} cores (${cpus()[0]?.model.trim()})`;
  const memory = `${Math.round(totalmem() / 2 ** 30)} GiB`;
  return `${cores}, ${memory}, ${type()}, Node ${process.versions.node}, ${serverVersion}, loopback`;
}

export function describeVersions(store: Store, contenders: readonly Contender[]): string {
  const version = (name: string): string => versionIn(join(ROOT, 'node_modules', name));
  const drivers =
    store === 'postgres'
      ? [`pg ${version('pg')}`, `kysely ${version('kysely')} for Verrou`]
      : [
          `ioredis ${version('ioredis')} (${version('ioredis5')} for Verrou)`,
          contenders.includes(REDISSON) ? redissonVersion() : 'no Redisson',
        ];
  return [
    `nestjs-rlock ${versionIn(ROOT)}`,
    ...NODE_PEERS.filter((peer) => contenders.some(({ id }) => id === peer.id)).map(
      ({ label }) => `${label} ${versionIn(join(PEERS, 'node_modules', label))}`,
    ),
    ...drivers,
  ].join(', ');
}
