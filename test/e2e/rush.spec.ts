import { expect, it } from 'vitest';
import { IS_FULL_RUN } from '#scripts/full-run';
import { startRedis } from '../support/redis-server.js';
import { until } from '../support/until.js';
import { launch, run, STACK_TRACE } from './support/launcher.js';

async function rush(flags: string, env = {}) {
  const { code, stdout, stderr } = await run('rush', `--json ${flags}`.trim().split(' '), env);
  const lastLine = stdout.trimEnd().split('\n').at(-1)!;
  expect(lastLine, stderr).toMatch(/^\{/);
  return { code, stdout, report: JSON.parse(lastLine) };
}

const SLOW = { timeout: 240_000 };
const CLEAN = { duplicateOrders: 0, oversold: 0, stockDrift: 0, missingOrders: 0, stockLeft: 0 };

it('sells exactly the stock, one to a user', SLOW, async () => {
  const { code, stdout, report } = await rush('');

  // No click failed. And with no STALE_TOKEN, the lock alone kept them apart, without its fence.
  const { ALREADY_ORDERED: _, ...answers } = report.answers;
  expect(Object.keys(answers).sort()).toEqual(['LOCK_BUSY', 'ORDERED', 'SOLD_OUT']);
  expect(report).toMatchObject({ ...CLEAN, requests: 5000, orders: 500 });
  expect([code, stdout]).toEqual([0, expect.stringContaining('PASSED')]);
});

it("stays right under chaos, and leaves the user's Redis as it was", SLOW, async () => {
  const redis = await startRedis();
  await redis.admin.set('flash-sale:theirs', 'kept');
  const { code, stdout, report } = await rush(
    '--chaos --faults 2 --users 200 --stock 120 --strategy segments --work-ms 5',
    { REDIS_URL: redis.url },
  );

  expect(report).toMatchObject({ ...CLEAN, orders: 120, faults: 2 });
  expect(report.answers.NO_ANSWER).toBeGreaterThan(0);
  expect([code, stdout]).toEqual([0, expect.stringMatching(/1: freeze replica.*2: kill/s)]);
  expect(await redis.info('total_commands_processed').then(Number)).toBeGreaterThan(100);
  expect(await redis.admin.keys('*')).toEqual(['flash-sale:theirs']);
});

// Each starts a shop of its own, for what console.spec.ts also does from the page.
if (IS_FULL_RUN) {
  it('makes duplicates, and fails, with --no-lock', SLOW, async () => {
    const { code, stdout, report } = await rush('--no-lock --users 200 --stock 100');

    expect(report.duplicateOrders).toBeGreaterThan(0);
    expect([code, stdout]).toEqual([1, expect.stringMatching(/FAILED: \d+ duplicate orders/)]);
  });

  it('exits quietly, and with no verdict, on Ctrl-C', SLOW, async () => {
    const { output, interrupt } = await launch('rush', ['--chaos', '--strategy', 'one-lock']);
    await until(() => output.stdout.includes('Fault 1'), SLOW);

    const { code, stdout, stderr } = await interrupt();
    expect(stderr).not.toMatch(STACK_TRACE);
    expect([code, stdout]).toEqual([130, expect.not.stringMatching(/PASSED|FAILED/)]);
  });
}

it.each([
  ['--users 0', '--users must be a whole number from 1 to 100000'],
  ['--work-ms 1e3', '--work-ms must be a whole number from 0 to 5000'],
  ['--strategy hope', '--strategy must be one of conditional, one-lock, segments'],
  ['--compare --chaos', '--compare cannot be used with --chaos'],
  ['--nolock', "Unknown option '--nolock'"],
])('refuses %s before it starts anything', async (flags, message) => {
  const { code, stderr } = await run('rush', flags.split(' '));
  expect([code, stderr]).toEqual([2, expect.stringContaining(message)]);
  expect(stderr).not.toContain('Starting');
});

it('lists its flags', async () => {
  const { code, stdout } = await run('rush', ['--help']);
  expect(code).toBe(0);
  expect(stdout).toMatch(/--users <value>.*default 1000.*--no-lock.*--chaos.*--json/s);
});
