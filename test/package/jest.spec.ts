// Jest is what loads the CommonJS build.
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { startRedis } from '../support/redis-server.js';
import { install, JEST } from './apps.js';
import { run } from './shell.js';
import { pack } from './sources.js';

const SLOW = { timeout: 600_000 };

it('works under ts-jest, on Redis, with fake timers and with jobs', SLOW, async () => {
  const [redis, { tarball }] = await Promise.all([startRedis(), pack()]);
  const app = await install(JEST, tarball);
  const config = JSON.stringify({
    preset: 'ts-jest',
    testRegex: '\\.test\\.ts$',
    testTimeout: 120_000,
  });
  const args = ['--config', config, '--cacheDirectory', join(app, '.cache'), '--json', '-i'];
  const output = await run(app, join(app, 'node_modules/.bin/jest'), args, { REDIS: redis.url });
  expect(JSON.parse(output)).toMatchObject({ numPassedTests: 8, numTotalTests: 8 });
});
