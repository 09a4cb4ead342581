// Each example in the last release's README and manual, compiled and run on today's library.
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { beforeAll, describe, expect, it, vi } from 'vitest';
import { root } from '#scripts/commands';
import { buildRelease, LAST_RELEASE } from '#scripts/releases';
import { compileExamples } from '../docs/compile.js';
import { examplesOf, type Page } from '../docs/markdown.js';
import { startRedis } from '../support/redis-server.js';
import { useRedis } from '../support/use-redis.js';
import { withOwnAddresses } from './examples/addresses.js';
import { EXCEPTIONS, upgraded } from './examples/exceptions.js';
import { allowOnlyOwnPorts } from './examples/own-ports.js';
import { ExampleRun } from './examples/run.js';
import { newUpgradeSteps } from './examples/upgrade-steps.js';
import { USES } from './examples/uses.js';

// The compiler takes tens of seconds on a busy machine.
vi.setConfig({ hookTimeout: 300_000 });

const release = await buildRelease(LAST_RELEASE);
const read = (folder: string, name: string) => readFileSync(join(folder, name), 'utf8');
const manual = readdirSync(join(release, 'docs'), { recursive: true, encoding: 'utf8' })
  .filter((name) => name.endsWith('.md'))
  .map((name) => `docs/${name}`);

const examples = ['README.md', ...manual].flatMap((name) =>
  examplesOf({ path: name, text: read(release, name) }).map(({ line, code }, index) => {
    // Alone on a page, at its own line, so that an exception hides no other example's errors. The
    // page is put in today's checkout, where the package's name means today's library.
    const text = `${'\n'.repeat(line - 2)}\`\`\`ts\n${code}\`\`\`\n`;
    const page: Page = { path: join(root, name), text };
    return { name, id: `${name}:${line}`, code, page, use: USES[name]?.[index] };
  }),
);

const redis = useRedis();
let errorsOf: (page: Page) => string[];
beforeAll(() => {
  errorsOf = compileExamples(examples.map(({ page }) => page));
});

describe.each(examples.map((example) => [example.id, example] as const))(
  '%s',
  (id, { page, code, use }) => {
    const exception = EXCEPTIONS.find(({ example }) => example === id);

    it('compiles', () => {
      expect(examplesOf(page).map((example) => example.code)).toEqual([code]);
      expect(errorsOf(page)).toEqual([]);
    });

    if (exception) {
      it('stops with an error that says what to write', async () => {
        await expect(use!(new ExampleRun(code, redis.server))).rejects.toThrow(exception.write);
      });
    }

    it(exception ? 'runs once that is written' : 'runs', async () => {
      const run = new ExampleRun(exception ? upgraded(code, exception) : code, redis.server);
      try {
        await use!(run);
      } finally {
        expect(run.refused).toEqual([]);
      }
    });
  },
);

it('has one use for each example', () => {
  const used = Object.entries(USES).flatMap(([name, uses]) => uses.map(() => name));
  expect(examples.map(({ name }) => name).sort()).toEqual(used.sort());
});

describe('an exception', () => {
  it('names an example, and quotes an upgrade step that came after the last release', () => {
    const steps = newUpgradeSteps(read(root, 'CHANGELOG.md'), read(release, 'CHANGELOG.md'));
    const unfounded = EXCEPTIONS.filter(
      ({ example, upgradeStep }) =>
        !examples.some(({ id }) => id === example) || !steps.includes(upgradeStep),
    );
    expect(unfounded).toEqual([]);
  });

  it('cannot quote an older step, or a line that is no step', () => {
    const before = '## 1\n\n### Upgrading\n\n1. Old step.\n';
    const added = '## 2\n\n### Upgrading\n\n1. One.\n2. Two.\n\n### Added\n\n- A feature.\n\n';
    expect(newUpgradeSteps(added + before, before)).toEqual(['One.', 'Two.']);
  });
});

describe('the addresses in an example', () => {
  it("become the test's own", async () => {
    const ports: Record<string, number> = { localhost: 1, 'redis.internal': 2, 'node-1': 3 };
    const code = `'redis://localhost:6379' 'rediss://a:b@redis.internal/2' { host: 'node-1', port: 6379 }`;
    expect(await withOwnAddresses(code, async (host) => ports[host]!)).toBe(
      `'redis://127.0.0.1:1' 'rediss://a:b@127.0.0.1:2/2' { host: '127.0.0.1', port: 3 }`,
    );
  });

  it('are refused unless the test has allowed them', async () => {
    const { host, port } = await startRedis();
    const allowed = new Set<number>();
    const refused: string[] = [];
    allowOnlyOwnPorts(allowed, (address) => refused.push(address));
    await expect(once(connect(port, host), 'connect')).rejects.toThrow('not a server of this test');
    await expect(fetch(`http://${host}:${port}`)).rejects.toThrow('fetch failed');
    expect(refused).toEqual([`${host}:${port}`, `${host}:${port}`]);

    allowed.add(port);
    const socket = connect(port, host);
    await once(socket, 'connect');
    socket.destroy();
  });
});
