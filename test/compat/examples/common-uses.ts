// The uses that many examples share. Each expects the names that the example is granted.
import type { INestApplication } from '@nestjs/common';
import { SchedulerRegistry } from '@nestjs/schedule';
import { LockService } from 'nestjs-rlock';
import { expect, onTestFinished, vi } from 'vitest';
import { until } from '../../support/until.js';
import { collected } from './example-vitest.js';
import type { Use } from './run.js';

/** Stands for the caller's own work. */
export const work = async () => 'done';

/** Calls an exported function, with the service and then `args`. */
export function calls(name: string, args: unknown[], granted: string[], result?: unknown): Use {
  return async (run) => {
    const exported = await run.load();
    expect(await exported[name](await run.service(), ...args)).toEqual(result);
    expect(run.granted).toEqual(granted);
  };
}

/** Starts an app with an exported class as a provider, and calls its methods. */
export function provides(
  name: string,
  callMethods: (instance: any) => Promise<unknown>,
  granted: unknown[],
  declared?: Record<string, unknown>,
): Use {
  return async (run) => {
    const provider = (await run.load(declared))[name];
    await callMethods((await run.bootAround({ providers: [provider] })).get(provider));
    expect(run.granted).toEqual(granted);
  };
}

/** Starts the exported root module, and finds a lock of its service in Redis. */
export function boots(key = 'probe'): Use {
  return async (run) => {
    const app = await run.boot({ imports: [(await run.load()).AppModule] });
    expect(await app.get(LockService).withLock('probe', () => run.redis.admin.exists(key))).toBe(1);
  };
}

/** For an example that does its work as it loads. */
export function prints(line: string): Use {
  return async (run) => {
    const log = spyOnConsole('log');
    await run.load({ locks: await run.service() });
    expect(log.mock.calls).toEqual([[line]]);
  };
}

export const passesItsOwnTests: Use = async (run) => {
  onTestFinished(() => void vi.useRealTimers());
  await run.load();
  const tests = collected.splice(0);
  expect(tests).not.toEqual([]);
  for (const test of tests) await test();
};

/** Runs a job now, and waits until Redis has the run as a success. */
export async function runJob(app: INestApplication, name: string): Promise<void> {
  await app.get(SchedulerRegistry).getCronJob(name).fireOnTick();
  const job = app.get(LockService).getJob(name);
  const { outcome } = await until(async () => (await job.inspect()).lastRun);
  expect(outcome).toBe('succeeded');
}

export function spyOnConsole(method: 'log' | 'warn') {
  const spy = vi.spyOn(console, method).mockReturnValue();
  onTestFinished(() => spy.mockRestore());
  return spy;
}
