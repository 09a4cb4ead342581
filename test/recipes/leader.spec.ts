import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable, type OnApplicationBootstrap, type OnModuleDestroy } from '@nestjs/common';
import { expect, it, onTestFinished } from 'vitest';
import { type LockModuleOptions, LockService } from 'nestjs-rlock';
import { useRedis } from '../nest/harness.js';
import { startProxy } from '../support/proxy.js';
import { until } from '../support/until.js';

const redis = useRedis();

@Injectable()
class Leader implements OnApplicationBootstrap, OnModuleDestroy {
  private readonly stopping = new AbortController();
  private campaign?: Promise<void>;

  constructor(private readonly locks: LockService) {}

  onApplicationBootstrap() {
    this.campaign = this.run(this.stopping.signal);
  }

  async onModuleDestroy() {
    this.stopping.abort();
    await this.campaign;
  }

  async lead(_until: AbortSignal): Promise<void> {}

  private async run(signal: AbortSignal) {
    while (!signal.aborted) {
      try {
        await this.locks.withLock('leader', { waitTime: Infinity, signal }, (term) =>
          this.lead(AbortSignal.any([signal, term.signal])),
        );
      } catch {
        await sleep(100, undefined, { signal }).catch(() => {});
      }
    }
  }
}

function election() {
  const log: string[] = [];
  async function join(name: string, options?: Partial<LockModuleOptions>) {
    const app = await redis.compile({ providers: [Leader] }, options);
    app.get(Leader).lead = async (signal) => {
      log.push(`${name} leads`);
      await once(signal, 'abort');
      log.push(`${name} stops`);
    };
    onTestFinished(() => app.close());
    return app.init();
  }
  return { log, join };
}

const someoneWaits = async () => (await redis.server.admin.pubsub('CHANNELS')).length > 0;

it('has one leader, which hands over when it closes', async () => {
  const { log, join } = election();
  const a = await join('a');
  await until(() => log.length);
  const [b, c] = [await join('b'), await join('c')];
  await until(someoneWaits);
  await c.close();
  await a.close();
  await until(() => log.includes('b leads'));
  await b.close();
  expect(log).toEqual(['a leads', 'a stops', 'b leads', 'b stops']);
  expect(await redis.isLocked('leader')).toBe(false);
});

it('a leader that is cut off stops before the next starts, and later stands again', async () => {
  const { log, join } = election();
  const proxy = await startProxy(redis.server);
  // This lease has to run out in Redis, and yet outlast a pause of the test's process.
  const a = await join('a', { redis: proxy.url, watchdogTimeout: 3600 });
  await until(() => log.length);
  const b = await join('b');
  proxy.silence();
  await until(() => log.includes('b leads'));
  proxy.resume();
  await b.close();
  await until(() => log.length === 5);
  await a.close();
  expect(log).toEqual(['a leads', 'a stops', 'b leads', 'b stops', 'a leads', 'a stops']);
});
