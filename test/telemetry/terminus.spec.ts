import { Controller, Get } from '@nestjs/common';
import { HealthCheck, HealthCheckService, TerminusModule } from '@nestjs/terminus';
import { expect, it } from 'vitest';
import { type LockModuleOptions, LockService } from 'nestjs-rlock';
import { LockHealthIndicator } from 'nestjs-rlock/terminus';
import { useRedis } from '../nest/harness.js';
import { serverOn } from '../nest/platforms.js';
import { startRedis } from '../support/redis-server.js';
import { until } from '../support/until.js';

const redis = useRedis();

@Controller('health')
class Health {
  constructor(
    private readonly health: HealthCheckService,
    private readonly locks: LockHealthIndicator,
  ) {}

  @Get()
  @HealthCheck()
  check() {
    return this.health.check([() => this.locks.pingCheck()]);
  }
}

async function setUp(locks?: Partial<LockModuleOptions>) {
  const { app, call } = await serverOn('Express', redis)(
    { imports: [TerminusModule], controllers: [Health], providers: [LockHealthIndicator] },
    { locks },
  );
  async function check() {
    const response = await call('/health');
    return { status: response.status, body: await response.json() };
  }
  const isUp = async () => (await check()).status === 200;
  return { app, check, isUp };
}

const DOWN = {
  status: 503,
  body: { status: 'error', error: { locks: { status: 'down', message: expect.any(String) } } },
};

it('is up while Redis answers, under the key that it is given', async () => {
  const { app, check } = await setUp();
  expect(await check()).toMatchObject({ status: 200, body: { info: { locks: { status: 'up' } } } });
  expect(await app.get(LockHealthIndicator).pingCheck('redis')).toEqual({
    redis: { status: 'up' },
  });
});

it('is down while Redis is silent, shows no password, and recovers', async () => {
  const server = await startRedis({ args: ['--requirepass', 'hunter2'] });
  const url = `redis://:hunter2@${server.host}:${server.port}`;
  const { check, isUp } = await setUp({ redis: url, commandTimeout: 300 });
  await until(isUp);
  server.freeze();
  const down = await check();
  server.thaw();
  expect(down).toMatchObject(DOWN);
  expect(JSON.stringify(down)).not.toContain('hunter2');
  await until(isUp);
});

it('needs a majority of the nodes', async () => {
  const nodes = await Promise.all([startRedis(), startRedis(), startRedis()]);
  const { check, isUp } = await setUp({ nodes: nodes.map(({ url }) => url), commandTimeout: 300 });
  await nodes[0].kill();
  await until(isUp);
  await nodes[1].kill();
  expect(await check()).toMatchObject(DOWN);
});

it('is down once the locks have closed', async () => {
  const { app, check } = await setUp();
  await app.get(LockService).close();
  expect(await check()).toMatchObject(DOWN);
});

it('is up where only plain locks work, and names what does not', async () => {
  const { url } = await startRedis({ args: ['--rename-command', 'TIME', ''] });
  const { status, body } = await (await setUp({ redis: url })).check();
  expect([status, body.info.locks.message]).toEqual([
    200,
    expect.stringMatching(/TIME.*jobs, leaders/),
  ]);
});
