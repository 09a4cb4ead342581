import { Injectable } from '@nestjs/common';
import { expect, it } from 'vitest';
import { DistributedLock, type LockModuleOptions } from 'nestjs-rlock';
import { useRedis, useSkippingClock } from '../nest/harness.js';
import { AGES } from '../support/clients.js';
import { until } from '../support/until.js';

const redis = useRedis();

@Injectable()
class Reports {
  @DistributedLock('report')
  async build(work: () => unknown) {
    await work();
  }
}

async function setUp(options?: Partial<LockModuleOptions>) {
  const app = await redis.start({ providers: [Reports] }, { logger: undefined, ...options });
  const lines: unknown[][] = [];
  const record = (...line: unknown[]) => lines.push(line);
  app.useLogger({ log: record, warn: record, error: record });
  return { lines, reports: app.get(Reports) };
}

it("says nothing to Nest's logger of an ordinary call, or of a busy one", async () => {
  const { lines, reports } = await setUp();
  await reports.build(() => {});
  await redis.occupy('report');
  await expect(reports.build(() => {})).rejects.toThrow('busy');
  expect(lines).toEqual([]);
});

it("reports a loss to Nest's logger", async () => {
  const { lines, reports } = await setUp();
  await expect(reports.build(() => redis.server.admin.del('report'))).rejects.toThrow('lost');
  expect(lines).toEqual([[expect.stringContaining('Lock "report" was lost'), 'LockService']]);
});

it("reports a long hold to Nest's logger, with its method", async () => {
  const skip = useSkippingClock();
  const { lines, reports } = await setUp({ watchdogTimeout: AGES, longHoldWarning: 1 });
  await reports.build(() => {
    skip(AGES / 3);
    return until(() => lines.length);
  });
  expect(lines).toEqual([
    [expect.stringContaining('"report" has been held by Reports.build'), 'LockService'],
  ]);
});
