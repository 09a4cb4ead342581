import { Redis } from 'ioredis';
import { beforeAll, expect, it, onTestFinished } from 'vitest';
import { scripts, startProxy } from './proxy.js';
import { startRedis, type RedisServer } from './redis-server.js';
import { until } from './until.js';

let redis: RedisServer;
beforeAll(async () => {
  redis = await startRedis();
});

async function proxied() {
  await redis.admin.flushall();
  const proxy = await startProxy(redis);
  const connect = async () => {
    const client = new Redis(proxy.url).on('error', () => {});
    onTestFinished(() => client.disconnect());
    await client.ping();
    return client;
  };
  return { proxy, client: await connect(), connect };
}

it('drops one reply, so that the client runs the script twice', async () => {
  const { proxy, client } = await proxied();
  const dropped = proxy.dropNextReply();
  expect(await client.eval(`return redis.call('INCR', KEYS[1])`, 1, 'runs')).toBe(2);
  expect(await dropped).toMatchObject({ name: 'EVAL', role: 'command' });
  expect(proxy.count(scripts)).toBe(2);
});

it('holds a request back from Redis, even past the close of its client', async () => {
  const { proxy, client } = await proxied();
  const hold = proxy.holdRequests({ command: /^SET$/ });
  client.set('key', 'late').catch(() => {});
  await hold.reached;
  client.disconnect();
  expect(await redis.admin.get('key')).toBeNull();
  hold.release();
  expect(await until(() => redis.admin.get('key'))).toBe('late');
  await until(() => proxy.connections() === 0);
});

it('holds a reply back from the client', async () => {
  const { proxy, client } = await proxied();
  const hold = proxy.holdReplies();
  const reply = client.incr('key');
  await hold.reached;
  expect(await Promise.race([reply, redis.admin.get('key')])).toBe('1');
  hold.release();
  expect(await reply).toBe(1);
});

it('silences subscribers alone', async () => {
  const { proxy, client, connect } = await proxied();
  const subscriber = await connect();
  const heard: string[] = [];
  await subscriber.on('message', (_, text) => heard.push(text)).subscribe('a', 'b');
  proxy.silence({ role: 'subscriber' });
  expect(await client.publish('a', 'news')).toBe(1);
  await client.ping();
  expect(heard).toEqual([]);
  proxy.resume();
  await until(() => heard.includes('news'));
});

it('delays both directions', async () => {
  const { proxy, client } = await proxied();
  proxy.delay(30);
  const start = performance.now();
  await client.ping();
  expect(performance.now() - start).toBeGreaterThanOrEqual(60);
});

it('refuses connections until it resumes', async () => {
  const { proxy, client } = await proxied();
  let failures = 0;
  client.on('close', () => failures++);
  proxy.refuse();
  await until(() => failures >= 2);
  proxy.resume();
  expect(await client.ping()).toBe('PONG');
});
