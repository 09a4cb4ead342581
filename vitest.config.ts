import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';
import { BaseSequencer, type TestSpecification } from 'vitest/node';
import { IS_FULL_RUN } from './scripts/lib/full-run.mjs';

const libs = fileURLToPath(new URL('libs', import.meta.url));

const OLDER_IOREDIS = [
  { find: /^ioredis$/, replacement: 'ioredis5' },
  { find: /^.*\/load-ioredis\.cjs$/, replacement: `${libs}/../test/support/load-ioredis5.ts` },
];

const resolve = {
  alias: [
    { find: /^nestjs-rlock$/, replacement: `${libs}/nest/src/index.ts` },
    { find: /^nestjs-rlock\/(\w+)$/, replacement: `${libs}/$1/src/index.ts` },
    ...(process.env.IOREDIS_MAJOR === '5' ? OLDER_IOREDIS : []),
  ],
};

const SPEC_OPTIONS = {
  setupFiles: ['test/support/setup.ts'],
  maxConcurrency: 24,
  testTimeout: 60_000,
  hookTimeout: 120_000,
};

/**
 * Loading Nest and the library takes longer than most of these specs do, so they reuse a process.
 * They must undo any change to global state, and cannot use `vi.mock`.
 */
const SHARING_FOLDERS = [
  'faults',
  'kinds',
  'model',
  'nest',
  'recipes',
  'runtime',
  'telemetry',
  'testing',
];

/** Left to a full run, since they repeat on another topology or test runner what other specs do. */
const REPEATS = [
  'test/contract/cluster.spec.ts',
  'test/contract/pgbouncer.spec.ts',
  'test/contract/sentinel.spec.ts',
  'test/package/jest.spec.ts',
];

/**
 * These start first, since a long spec that started last would leave the other workers idle. Specs
 * that compute alternate with specs that wait, so that the processors always have work. The fault
 * run has leases of under a second, so it comes after the specs that load the machine most.
 */
const LONG_SPECS = [
  'test/interop/',
  'test/package/',
  'test/topology/redlock.',
  'test/e2e/console.',
  'test/topology/reconnecting.',
  'test/e2e/rush.',
  'test/topology/idle.',
  'test/compat/',
  'test/contract/',
  'test/kinds/fair.',
  'test/cli/',
  'test/kinds/multi.',
  'test/e2e/',
  'test/kinds/shares.',
  'test/failover/',
  'test/docs/',
  'test/simulation/',
  'test/fault-run/run.',
  'test/deadlocks/',
  'test/topology/',
  'test/faults/',
  'test/support/',
];

class LongSpecsFirst extends BaseSequencer {
  override async sort(specs: TestSpecification[]): Promise<TestSpecification[]> {
    const rank = ({ moduleId }: TestSpecification): number =>
      [...LONG_SPECS, ''].findIndex((path) => moduleId.includes(path));
    return (await super.sort(specs)).sort((a, b) => rank(a) - rank(b));
  }
}

const specsIn = (...folders: string[]) => folders.map((it) => `test/${it}/**/*.spec.ts`);
const project = (name: string, options: object) => ({
  resolve,
  test: { ...SPEC_OPTIONS, name, ...options },
});

export default defineConfig({
  resolve,
  test: {
    // The specs mostly wait for servers and leases, so they need few cores.
    maxWorkers: 6,
    sequence: { sequencer: LongSpecsFirst },
    projects: [
      project('isolated', {
        include: ['test/**/*.spec.ts'],
        exclude: [
          ...specsIn(...SHARING_FOLDERS, 'interop', 'compat'),
          ...(IS_FULL_RUN ? [] : REPEATS),
        ],
      }),
      project('shared', { include: specsIn(...SHARING_FOLDERS), isolate: false }),
      project('compat', { include: specsIn('compat') }),
      project('interop', { include: specsIn('interop') }),
    ],
  },
});
