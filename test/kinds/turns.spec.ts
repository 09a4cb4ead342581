import { expect, it, onTestFinished } from 'vitest';
import { AGES } from '../support/clients.js';
import { startContender } from '../support/contender.js';
import { range } from '../support/promises.js';
import { until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';

const redis = useRedis();
const forever = { waitTime: Infinity };
const CHANNEL = 'redisson_lock__channel:{job}';

it('serves the callers of one process in arrival order', async () => {
  const locks = redis.client();
  const order: number[] = [];
  await Promise.all(range(50).map((id) => locks.withLock('job', forever, () => order.push(id))));
  expect(order).toEqual(range(50));
});

it.each(['kill', 'freeze'] as const)('passes over a waiting process after a %s', async (fault) => {
  const lock = redis.client().getLock('job');
  const held = await lock.lock();
  const doomed = await startContender(redis.server.url, { kind: 'plain', name: 'job' });
  doomed.ask();
  await redis.untilListening(CHANNEL);
  const next = redis.client().getLock('job').lock();
  await redis.untilListening(CHANNEL, 2);

  await doomed[fault]();
  await held.unlock();
  expect((await next).isHeld).toBe(true);
});

it('forces open a lock that is only reserved for a process', async () => {
  const lock = redis.client().getLock('job');
  await redis.admin.multi().hset('job', 'rlock:next', 'gone/1@host').pexpire('job', AGES).exec();
  expect(await lock.inspect()).toMatchObject({ locked: true, holders: [] });
  const waiter = redis.client().getLock('job').lock();
  await redis.untilListening(CHANNEL);
  expect(await lock.forceUnlock()).toBe(true);
  expect((await waiter).isHeld).toBe(true);
});

it("frees a hot lock between turns for a listener that takes none, as Java's do", async () => {
  const java = redis.admin.duplicate();
  onTestFinished(() => java.disconnect());
  const messages: string[] = [];
  await java.on('message', (_, message) => messages.push(message)).subscribe(CHANNEL);
  const locks = redis.client();
  await Promise.all(range(64).map(() => locks.withLock('job', forever, () => {})));
  await until(() => messages.at(-1) === '0');
  expect(messages.filter((message) => message === '00').length).toBeGreaterThanOrEqual(3);
});
