import { describe, expect, it } from 'vitest';
import { currentLock, DistributedLock, type LockKey } from 'nestjs-rlock';
import { useRedis } from './harness.js';

const redis = useRedis();

async function start(...providers: (new () => object)[]) {
  const warnings: string[] = [];
  const logger = { warn: (message: string) => void warnings.push(message) };
  return { app: await redis.start({ providers }, { logger }), warnings };
}

describe('a keys function', () => {
  async function callWithIds(keys: (id: number) => LockKey[], ids: number[]) {
    class Bank {
      @DistributedLock({ keys })
      async close(_id: number) {
        return currentLock()?.name;
      }
    }
    const { app, warnings } = await start(Bank);
    const names = [];
    for (const id of ids) names.push(await app.get(Bank).close(id));
    return { names, warnings };
  }
  const many = Array.from({ length: 30 }, (_, id) => id);
  const PREFIX = 'account';

  it('with a constant member keeps its locks, and is pointed out once, at its first call', async () => {
    const warning = expect.stringMatching(
      /^Bank\.close: keys gives "account" as a lock of its own/,
    );
    expect(await callWithIds((id) => ['account', id], [42])).toEqual({
      names: ['42,account'],
      warnings: [warning],
    });
    expect((await callWithIds((id) => ['account', id], many)).warnings).toEqual([warning]);
  });

  it('is pointed out after many calls if the constant is written elsewhere', async () => {
    expect((await callWithIds((id) => [PREFIX, id], many)).warnings).toHaveLength(1);
  });

  it.each<[string, (id: number) => LockKey[], number[]]>([
    ['lists of parts', (id) => [['account', id], ['bank']], many],
    ['whole names that vary', (id) => [`a:${id}`, `b:${id}`], many],
    ['a member that a few calls share', (id) => [`a:${Math.floor(id / 5)}`, `b:${id}`], many],
    ['one call that is repeated', (id) => [`a:${id}`, `b:${id}`], many.map(() => 1)],
    ['a single lock', () => ['bank'], many],
  ])('is left alone if it gives %s', async (_what, keys, ids) => {
    expect((await callWithIds(keys, ids)).warnings).toEqual([]);
  });
});
