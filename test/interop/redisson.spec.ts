// One file, so that the servers and each JVM start once.
import { afterAll, beforeAll, describe, vi } from 'vitest';
import { IS_FULL_RUN } from '#scripts/full-run';
import { contentionCases } from './cases/contention.js';
import { exclusionCases } from './cases/exclusion.js';
import { extensionCases, extraFieldCases } from './cases/extensions.js';
import { fairQueueCases, slowFairQueueCases } from './cases/fair-queue.js';
import { fencingCases } from './cases/fencing.js';
import { latchCases } from './cases/latch.js';
import {
  classicChannelCases,
  faultyReadRenewalCases,
  limitCases,
  soundReadRenewalCases,
} from './cases/limits.js';
import { loneCallerCases } from './cases/lone-caller.js';
import { readWriteCases, slowReadWriteCases } from './cases/read-write.js';
import { renewalCases } from './cases/renewal.js';
import { permitCases, semaphoreCases, slowPermitCases } from './cases/semaphores.js';
import { Arena } from './support/arena.js';
import { startJvm, type Jvm } from './support/jvm.js';
import type { Conflict } from './support/owners.js';
import { clusterOfThree, singleServer, type Servers } from './support/servers.js';

/** Maven's first run downloads Redisson. */
const BUILD_TIMEOUT = 600_000;

const NEWEST = '4.8.0';

const PLAIN: Conflict = ['reentrant', 'reentrant'];
const CONFLICTS: Conflict[] = [
  PLAIN,
  ['fenced', 'fenced'],
  ['fair', 'fair'],
  ['write', 'write'],
  ['write', 'read'],
  ['read', 'write'],
];

// The cases that outwait a lease do so side by side.
vi.setConfig({ maxConcurrency: 60 });

let single: Servers;
let cluster: Servers;
beforeAll(async () => {
  [single, cluster] = await Promise.all([singleServer(), clusterOfThree()]);
});

for (const [version, readRenewalCases] of [
  [NEWEST, soundReadRenewalCases],
  ['3.52.0', faultyReadRenewalCases],
] as const) {
  describe(`Redisson ${version}`, () => {
    const jvm = useJvm(version);
    describe('on a single server', () =>
      everyKind(
        useArena(jvm, () => single),
        readRenewalCases,
      ));
    // Both versions use the same sharded channels, so one of them on Cluster is a repeat.
    if (version !== NEWEST && !IS_FULL_RUN) return;
    describe('on Cluster', () =>
      everyKind(
        useArena(jvm, () => cluster),
        readRenewalCases,
      ));
  });
}

describe('Redisson 3.13.6', () => {
  const jvm = useJvm('3.13.6');
  describe('on a single server', () => plainLock(useArena(jvm, () => single)));
  describe.concurrent('on Cluster', () => classicChannelCases(useArena(jvm, () => cluster)));
});

function everyKind(arena: () => Arena, readRenewalCases: typeof limitCases) {
  describe.for(CONFLICTS)('%s against %s', (conflict) => exclusionCases(arena, conflict));
  describe('additions to the layout', () => {
    extensionCases(arena);
    for (const kind of ['reentrant', 'fenced', 'fair'] as const) extraFieldCases(arena, kind);
  });
  describe('fencing', () => fencingCases(arena));
  describe.for(['reentrant', 'fenced'] as const)('a lone caller of a %s lock', (kind) =>
    loneCallerCases(arena, kind),
  );
  describe('fair queue', () => fairQueueCases(arena));
  describe('read-write lock', () => readWriteCases(arena));
  describe('semaphore', () => semaphoreCases(arena));
  describe('expiring permits', () => permitCases(arena));
  describe('latch', () => latchCases(arena));
  describe.concurrent('over time', () => {
    describe.for(CONFLICTS)('%s against %s', (conflict) => renewalCases(arena, conflict));
    describe('fair queue', () => slowFairQueueCases(arena));
    describe('read-write lock', () => slowReadWriteCases(arena));
    describe('expiring permits', () => slowPermitCases(arena));
    describe('limits', () => {
      limitCases(arena);
      readRenewalCases(arena);
    });
  });
  describe('hot key', () => contentionCases(arena, ['reentrant', 'fenced', 'fair', 'write']));
}

function plainLock(arena: () => Arena) {
  exclusionCases(arena, PLAIN);
  describe('additions to the layout', () => {
    extensionCases(arena);
    extraFieldCases(arena, 'reentrant');
  });
  describe.concurrent('over time', () => renewalCases(arena, PLAIN));
  describe('hot key', () => contentionCases(arena, ['reentrant']));
}

function useJvm(version: string): () => Jvm {
  let jvm: Jvm;
  beforeAll(async () => {
    jvm = await startJvm(version);
    return () => jvm.stop();
  }, BUILD_TIMEOUT);
  return () => jvm;
}

function useArena(jvm: () => Jvm, servers: () => Servers): () => Arena {
  let arena: Arena;
  beforeAll(() => {
    arena = new Arena(jvm(), servers());
  });
  afterAll(() => arena.close());
  return () => arena;
}
