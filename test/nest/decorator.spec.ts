import { setImmediate as nextTurn } from 'node:timers/promises';
import { applyDecorators } from '@nestjs/common';
import { describe, expect, it, vi } from 'vitest';
import {
  currentLock,
  DistributedLock,
  type DistributedLockOptions,
  LockBusyError,
  LockLostError,
  LockService,
  LockUsageError,
} from 'nestjs-rlock';
import { deferred } from '../support/promises.js';
import { startRedis } from '../support/redis-server.js';
import { until } from '../support/until.js';
import { useRedis } from './harness.js';

const redis = useRedis();

/** A provider whose `run(work, ...args)` does `work` under the given options. */
function runner(options?: DistributedLockOptions<(...args: any[]) => any, any> | string) {
  class Runner {
    tenant = 'acme';

    @DistributedLock(options)
    async run(work: () => unknown, ..._args: unknown[]): Promise<any> {
      return work();
    }
  }
  return Runner;
}
const heldName = () => currentLock()?.name;

describe('a decorated method', () => {
  it('runs under the lock that its arguments name, and releases it', async () => {
    const service = await redis.instance(runner('order:#{1}:#{2.id}'));
    expect(await service.run(() => redis.isLocked('order:7:v1'), 7, { id: 'v1' })).toBe(true);
    expect(await redis.isLocked('order:7:v1')).toBe(false);
  });

  it('is labelled Class.method by default, in subclasses too', async () => {
    const service = await redis.instance(class Child extends runner('k') {});
    const { holders } = await service.run(() => redis.stranger().getLock('k').inspect());
    expect(holders).toMatchObject([{ name: 'k', label: 'Runner.run' }]);
  });

  it('passes its own error unchanged, and releases', async () => {
    const service = await redis.instance(runner('k'));
    const error = new Error('mine');
    await expect(service.run(() => Promise.reject(error))).rejects.toBe(error);
    expect(await redis.isLocked('k')).toBe(false);
  });

  it('does not run when its key is bad', async () => {
    const service = await redis.instance(runner('order:#{1}'));
    const work = vi.fn();
    await expect(service.run(work, undefined)).rejects.toThrow(LockUsageError);
    expect(work).not.toHaveBeenCalled();
  });

  it('gives the instance to its key function', async () => {
    const service = await redis.instance(
      runner({
        key(_work, id) {
          return [this.tenant, id];
        },
      }),
    );
    expect(await service.run(heldName, 7)).toBe('acme:7');
  });

  it('lets overlapping calls in one at a time', async () => {
    const service = await redis.instance(runner({ key: 'k', waitTime: Infinity }));
    let count = 0;
    const increment = async () => {
      const read = count;
      await nextTurn();
      count = read + 1;
    };
    await Promise.all(Array.from({ length: 20 }, () => service.run(increment)));
    expect(count).toBe(20);
  });

  it('works from a plain timer', async () => {
    const service = await redis.instance(runner('k'));
    const name = new Promise((resolve) => setTimeout(() => resolve(service.run(heldName))));
    expect(await name).toBe('k');
  });

  it('re-enters through itself and through LockService', async () => {
    const Runner = runner('k');
    const app = await redis.start({ providers: [Runner] });
    const [service, lock] = [app.get(Runner), app.get(LockService).getLock('k')];
    const count = service.run(() => lock.withLock(() => service.run(() => lock.getHoldCount())));
    expect(await count).toBe(3);
  });

  it('refuses to re-enter with reentrant: false', async () => {
    const service = await redis.instance(runner({ key: 'k', reentrant: false }));
    await expect(service.run(() => service.run(heldName))).rejects.toThrow(LockBusyError);
  });

  it('reports a loss, with what it returned', async () => {
    const service = await redis.instance(runner('k'));
    const call = service.run(() => redis.server.admin.del('k').then(() => 'done'));
    await expect(call).rejects.toThrow(LockLostError);
    await expect(call).rejects.toHaveProperty('result', 'done');
  });

  it('takes a fixed lease, and keeps others out for holdAtLeast', async () => {
    const service = await redis.instance(
      runner({ key: 'k', leaseTime: '600000', holdAtLeast: 300_000 }),
    );
    expect(await service.run(() => redis.server.admin.pttl('k'))).toBeGreaterThan(500_000);
    await expect(service.run(heldName)).rejects.toThrow(LockBusyError);
  });

  it('stops waiting when the signal from its arguments aborts', async () => {
    const service = await redis.instance(
      runner({ key: 'k', waitTime: Infinity, signal: (_work, signal) => signal }),
    );
    await redis.occupy('k');
    const cancel = new AbortController();
    const call = service.run(heldName, cancel.signal);
    cancel.abort(new Error('left'));
    await expect(call).rejects.toThrow('left');
  });

  it('locks a synchronous method too, which then gives a promise', async () => {
    class Plain {
      @DistributedLock('k')
      name(): string | undefined {
        return heldName();
      }
    }
    await expect((await redis.instance(Plain)).name()).resolves.toBe('k');
  });

  it('keeps its name and length, and composes with applyDecorators', async () => {
    const PerUser = () => applyDecorators(DistributedLock({ key: (id: number) => ['user', id] }));
    class Users {
      @PerUser()
      async rename(_id: number, _name: string) {
        return heldName();
      }
    }
    const users = await redis.instance(Users);
    expect([users.rename.name, users.rename.length]).toEqual(['rename', 2]);
    expect(await users.rename(7, 'x')).toBe('user:7');
  });
});

describe('kind', () => {
  it.each(['reentrant', 'fair', 'fenced', 'read', 'write'] as const)('takes %s', async (kind) => {
    const single = await redis.instance(runner({ key: 'a', kind }));
    const multi = await redis.instance(runner({ keys: (_work, ...names) => names, kind }));
    const other = redis.stranger();
    const kindsOf = (...names: string[]) =>
      Promise.all(names.map(async (name) => (await other.getLock(name).inspect()).kind));
    expect(await single.run(() => kindsOf('a'))).toEqual([kind]);
    expect(await multi.run(() => kindsOf('b', 'c'), 'b', 'c')).toEqual([kind, kind]);
  });

  it('takes red, on the nodes', async () => {
    const nodes = await Promise.all([startRedis(), startRedis(), startRedis()]);
    const service = await redis.instance(runner({ key: 'k', kind: 'red', waitTime: 10_000 }), {
      nodes: nodes.map((node) => node.url),
    });
    const copies = await service.run(() =>
      Promise.all(nodes.map(({ admin }) => admin.exists('k'))),
    );
    expect(copies.filter(Boolean).length).toBeGreaterThanOrEqual(2);
  });

  it('takes keys all or nothing', async () => {
    const service = await redis.instance(runner({ keys: ['account:#{1}', 'account:#{2}'] }));
    await redis.occupy('account:b');
    await expect(service.run(heldName, 'a', 'b')).rejects.toThrow(LockBusyError);
    await until(async () => !(await redis.isLocked('account:a')));
  });
});

describe('onBusy', () => {
  it('throws by default, skips, or gives what a function of the arguments returns', async () => {
    await redis.occupy('k');
    const work = vi.fn();
    const call = async (onBusy?: DistributedLockOptions<(...args: any[]) => any, any>['onBusy']) =>
      (await redis.instance(runner({ key: 'k', onBusy }))).run(work, 7);

    await expect(call()).rejects.toMatchObject({ code: 'LOCK_BUSY', lockName: 'k' });
    await expect(call('skip')).resolves.toBeUndefined();
    await expect(call(async (_work, id) => `cached ${id}`)).resolves.toBe('cached 7');
    await expect(call(() => Promise.reject(new Error('mine')))).rejects.toThrow('mine');
    expect(work).not.toHaveBeenCalled();
  });

  it('ignores a nested call that is busy, even on the same name', async () => {
    const service = await redis.instance(runner({ key: 'k', onBusy: 'skip' }));
    const nested = () => redis.stranger().withLock('k', heldName);
    await expect(service.run(nested)).rejects.toThrow(LockBusyError);
  });

  it('does not mistake unavailable for busy', async () => {
    const Runner = runner({ key: 'k', onBusy: 'skip' });
    const app = await redis.start({ providers: [Runner] });
    await app.get(LockService).close();
    await expect(app.get(Runner).run(heldName)).rejects.toHaveProperty('code', 'LOCK_UNAVAILABLE');
  });
});

describe('condition', () => {
  const Runner = runner({ key: 'k:#{2}', condition: (_work, needed) => needed });

  it('locks the calls that need it, and derives no key for the rest', async () => {
    const service = await redis.instance(Runner);
    expect(await service.run(heldName, true, 7)).toBe('k:7');
    expect(await service.run(() => heldName() ?? 'unlocked', false)).toBe('unlocked');
  });

  it.each([undefined, 0, Promise.resolve(false)])('refuses %s as an answer', async (answer) => {
    const service = await redis.instance(Runner);
    await expect(service.run(heldName, answer, 7)).rejects.toThrow('must return true or false');
  });
});

describe('two stacked decorators', () => {
  class Stacked {
    @DistributedLock({ key: 'outer:#{0}', onBusy: () => 'outer busy' })
    @DistributedLock('inner:#{0}')
    async run(_id: number, work: () => unknown) {
      return work();
    }
  }

  it('hold both locks', async () => {
    const service = await redis.instance(Stacked);
    const inside = deferred();
    const finish = deferred();
    const call = service.run(1, () => (inside.resolve(), finish.promise));
    await inside.promise;
    expect(await redis.server.admin.exists('outer:1', 'inner:1')).toBe(2);
    finish.resolve();
    await call;
    expect(await redis.server.admin.exists('outer:1', 'inner:1')).toBe(0);
  });

  it('each answer for their own lock being busy', async () => {
    const service = await redis.instance(Stacked);
    await redis.occupy('outer:1');
    await redis.occupy('inner:2');
    expect(await service.run(1, heldName)).toBe('outer busy');
    await expect(service.run(2, heldName)).rejects.toHaveProperty('lockName', 'inner:2');
  });
});

describe('when the class is defined', () => {
  it.each([
    [{ waitTime: -5 }, 'waitTime'],
    [{ waitTime: NaN }, 'waitTime'],
    [{ leaseTime: '5 parsecs' }, 'leaseTime'],
    [{ holdAtLeast: 2 ** 31 }, 'holdAtLeast'],
    [{ waittime: 5 }, 'no option "waittime"'],
    [{ kind: 'spin' }, 'kind must be'],
    [{ onBusy: 'wait' }, 'onBusy must be'],
    [{ condition: true }, 'condition must be'],
    [{ signal: 'stop' }, 'signal must be'],
    [{ key: 'a', keys: ['b'] }, 'not both'],
    [{ key: 7 }, 'template or a function'],
    [['a', 'b'], 'use keys'],
    [{ keys: [] }, 'at least one key'],
    ['order:#{id}', 'malformed placeholder'],
  ])('%j is refused', (options, cause) => {
    const define = () => runner(options as never);
    expect(define).toThrow(LockUsageError);
    expect(define).toThrow(/^Runner\.run: /);
    expect(define).toThrow(cause);
  });

  it('a method that declares a boolean, which its promise would pass for, is refused', () => {
    expect(() => {
      class Budget {
        @DistributedLock('budget')
        allows(): boolean {
          return false;
        }
      }
      return Budget;
    }).toThrow('Declare it as "async"');
  });

  it('a static method and an accessor are refused', () => {
    const Anywhere = DistributedLock as () => any;
    expect(() => {
      class Jobs {
        @Anywhere() static run() {}
        id = 1;
      }
      return Jobs;
    }).toThrow('Jobs.run: @DistributedLock works on instance methods only');
    expect(() => {
      class Jobs {
        @Anywhere() get next() {
          return 1;
        }
      }
      return Jobs;
    }).toThrow('Jobs.next: @DistributedLock works on instance methods only');
  });
});
