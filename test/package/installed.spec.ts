// One file, so that the package is packed once and each app is installed once.
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { build } from 'esbuild';
import { beforeAll, describe, expect, it, vi } from 'vitest';
import { IS_FULL_RUN } from '#scripts/full-run';
import { startPostgres, type PostgresServer } from '../support/postgres.js';
import { startRedis, type RedisServer } from '../support/redis-server.js';
import { install, NEST_10, NEST_11, NEST_12 } from './apps.js';
import { run, temporaryFolder } from './shell.js';
import { gitUrl, pack } from './sources.js';

// An install from git fetches every development dependency and builds, which takes minutes.
const fromGit = process.env.INSTALL_FROM_GIT === '1';
vi.setConfig({ hookTimeout: 600_000, testTimeout: 600_000 });

const ENTRY_POINTS = ['nestjs-rlock', 'nestjs-rlock/core', 'nestjs-rlock/testing'];
const OPTIONAL_ENTRY_POINTS = [
  'nestjs-rlock/otel',
  'nestjs-rlock/postgres',
  'nestjs-rlock/schedule',
  'nestjs-rlock/terminus',
];

let redis: RedisServer;
let postgres: PostgresServer;
let packed: Awaited<ReturnType<typeof pack>>;
beforeAll(async () => {
  [redis, postgres, packed] = await Promise.all([startRedis(), startPostgres(), pack()]);
});

it('packs the build, the README, the changelog and the licence, and nothing else', () => {
  const isBuilt = (file: string) => /^dist\/(esm|cjs)\/.+\.(js|d\.ts)$/.test(file);
  expect(packed.files.filter((file) => !isBuilt(file)).sort()).toEqual([
    'CHANGELOG.md',
    'LICENSE',
    'README.md',
    'dist/cjs/package.json',
    'dist/esm/shared/load-ioredis.cjs',
    'package.json',
  ]);
});

describe.each([
  ['Nest 12, ES modules', NEST_12] as const,
  ...(IS_FULL_RUN
    ? [['Nest 10, CommonJS with node10 resolution and ioredis 5', NEST_10] as const]
    : []),
])('%s, from the tarball', (_, settings) => {
  const app = useApp(() => install(settings, packed.tarball));
  everyApp(app);
  oneCopy(app, [...ENTRY_POINTS, ...OPTIONAL_ENTRY_POINTS]);

  it('gives spans to OpenTelemetry, and its health to Terminus', async () => {
    expect(await app.report('dist/integrations.js', redis.url)).toMatchObject({
      spans: ['lock.wait OrdersService.cancel', 'lock.hold OrdersService.cancel'],
      open: { status: 'ok', info: { locks: { status: 'up' } } },
      closed: { status: 'error', error: { locks: { status: 'down' } } },
    });
  });

  it('runs each tick of a job once, and elects one leader, across two replicas', async () => {
    const { settle, poll, ...rest } = await app.report('dist/fleet.js', redis.url);
    expect(rest).toEqual({ registered: ['poll', 'settle'], terms: 1 });
    expect(settle).toEqual([...new Set<number>(settle)].filter((tick) => tick % 1000 === 0));
    expect(poll).toEqual([...new Set<number>(poll)].filter((tick) => tick % 250 === 0));
  });

  it.each(['PostgreSQL', 'memory'])('locks on %s, and loads no ioredis', async (store) => {
    const args = store === 'memory' ? [] : [postgres.url];
    expect(await app.report('dist/stores.js', ...args)).toEqual({
      rivalIsBusy: true,
      waiterGot: 'order:7',
      // The app imports `pg` for either store, which shows that the check sees what is loaded.
      loaded: ['pg'],
    });
  });

  it('locks on PostgreSQL with the CommonJS build', async () => {
    const args = ['--no-experimental-require-module', 'required-postgres.cjs', postgres.url];
    expect(JSON.parse(await run(app.path(), process.execPath, args))).toEqual({
      isLocked: true,
      loaded: ['pg', 'nestjs-rlock/dist/cjs'],
    });
  });
});

describe(`Nest 11, CommonJS, from ${fromGit ? 'a git URL' : 'the tarball'}`, () => {
  const app = useApp(async () => install(NEST_11, fromGit ? await gitUrl() : packed.tarball));
  oneCopy(app, ENTRY_POINTS);
  if (IS_FULL_RUN || fromGit) everyApp(app);

  it('leaves out the optional peers', () => {
    const peers = ['@opentelemetry/api', '@nestjs/schedule', '@nestjs/terminus', 'cron', 'pg'];
    expect(peers.filter((peer) => existsSync(app.path('node_modules', peer)))).toEqual([]);
  });

  const lockOnRedis = async (folder: string, file: string) =>
    JSON.parse(await run(folder, process.execPath, [file, redis.url]));

  it('locks on Redis without them', async () => {
    expect(await lockOnRedis(app.path(), 'on-redis.mjs')).toEqual({ isLocked: true });
  });

  it.each([
    ['cjs', 'app.cjs', ''],
    // Nest and ioredis require Node's own modules, which esbuild leaves to the app in this format.
    [
      'esm',
      'app.mjs',
      "const require = process.getBuiltinModule('module').createRequire(import.meta.url);",
    ],
  ] as const)(
    'locks on Redis from one %s bundle, with no node_modules',
    async (format, file, js) => {
      const folder = temporaryFolder();
      await build({
        entryPoints: [app.path('on-redis.mjs')],
        outfile: join(folder, file),
        bundle: true,
        platform: 'node',
        format,
        banner: { js },
        // Nest's own optional packages.
        external: [
          '@nestjs/microservices',
          '@nestjs/platform-express',
          '@nestjs/websockets',
          'class-*',
        ],
      });
      expect(await lockOnRedis(folder, file)).toEqual({ isLocked: true });
    },
  );
});

function oneCopy(app: ReturnType<typeof useApp>, entryPoints: string[]) {
  it('has one copy of each class, whether imported or required', async () => {
    const copies = JSON.parse(
      await run(app.path(), process.execPath, ['copies.mjs', ...entryPoints]),
    );
    expect(copies).toMatchObject({ LockService: 1, LockBusyError: 1, LockTester: 1 });
    expect(new Set(Object.values(copies))).toEqual(new Set([1]));
  });
}

function everyApp(app: ReturnType<typeof useApp>) {
  it('compiles, and locks a method across two replicas', async () => {
    expect(await app.report('dist/replicas.js', redis.url)).toEqual({
      keyType: 'hash',
      reentered: 'order:7',
      rivalIsBusy: true,
      seenWithoutNest: true,
      waiterGot: 'order:7',
      injected: true,
    });
  });

  describe('with this version of Nest', () => {
    const scenario = (name: string) => app.report('dist/framework.js', name, redis.url);

    it('starts before the hooks of every module, and closes after them', async () => {
      const hooks = ['root', 'nested', 'before', 'after'].flatMap((module) => [
        [`init of ${module}`, 'locked'],
        [`shutdown of ${module}`, 'locked'],
      ]);
      expect(await scenario('hookOrder')).toEqual({
        outcomes: Object.fromEntries(hooks),
        afterClose: 'LOCK_UNAVAILABLE',
      });
    });

    it("answers a lock's error only if no filter of the app does", async () => {
      expect(await scenario('filterOrder')).toEqual({ alone: 409, withOwnFilter: 418 });
    });

    it("hides a lock's name in an event stream, and releases when the client leaves", async () => {
      const hidden = 'The resource is busy. Try again shortly.';
      expect(await scenario('eventStreams')).toEqual({
        whileOpen: true,
        afterDisconnect: 'free',
        // The third is from a plain route of the same controller, whose error is left as it was.
        handed: [hidden, hidden, expect.stringContaining('secret')],
        sent: expect.not.stringContaining('secret'),
      });
    });

    it("logs a listener's error behind any operator", async () => {
      expect(await scenario('listenerErrors')).toEqual([
        expect.stringContaining('piped'),
        expect.stringContaining('called directly'),
      ]);
    });

    it('takes options from a provider, and refuses a second root', async () => {
      expect(await scenario('rootOptions')).toEqual({
        useClass: 'locked',
        useExisting: 'locked',
        twoRoots: expect.stringContaining('imported more than once'),
      });
    });
  });

  it('has the rlock command', async () => {
    const inspect = ['rlock', 'inspect', 'backup', '--json'];
    const args = ['--no', 'rlock', 'run', 'backup', '--', ...inspect];
    const output = await run(app.path(), 'npx', ['--offline', ...args], { REDIS_URL: redis.url });
    expect(JSON.parse(output)).toMatchObject({ name: 'backup', locked: true });
  });

  it('brings in two small dependencies, and none of the benchmark’s peers', () => {
    const { packages } = JSON.parse(readFileSync(app.path('package-lock.json'), 'utf8'));
    const peers = new URL('../../apps/bench/peers/package.json', import.meta.url);
    const rivals = Object.keys(JSON.parse(readFileSync(peers, 'utf8')).dependencies);
    expect(rivals.filter((name) => `node_modules/${name}` in packages)).toEqual([]);
    const { dependencies } = packages['node_modules/nestjs-rlock'];
    expect(Object.keys(dependencies)).toEqual(['cluster-key-slot', 'ms']);
  });
}

function useApp(installed: () => Promise<string>) {
  let folder: string;
  let compiled: Promise<string> | undefined;
  beforeAll(async () => {
    folder = await installed();
  });
  const app = {
    path: (...parts: string[]) => join(folder, ...parts),

    /** Compiles the app once, runs one of its programs, and gives the JSON that it prints. */
    async report(...args: string[]) {
      await (compiled ??= run(folder, process.execPath, ['compile.cjs']));
      return JSON.parse(await run(folder, process.execPath, args));
    },
  };
  return app;
}
