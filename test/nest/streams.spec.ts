import { setImmediate as nextTurn } from 'node:timers/promises';
import { Test } from '@nestjs/testing';
import {
  defer,
  firstValueFrom,
  from,
  lastValueFrom,
  map,
  NEVER,
  Observable,
  of,
  range,
  retry,
  Subject,
  take,
  throwError,
  toArray,
} from 'rxjs';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import {
  currentLock,
  DistributedLock,
  LockBusyError,
  LockLostError,
  LockService,
} from 'nestjs-rlock';
import { LockTestingModule } from 'nestjs-rlock/testing';
import { deferred } from '../support/promises.js';
import { until } from '../support/until.js';
import { useRedis } from './harness.js';

const redis = useRedis();
const collect = <T>(source: Observable<T>) => lastValueFrom(source.pipe(toArray()));
const untilFree = () => until(async () => !(await redis.isLocked('k')));

type Make = () => Observable<any>;

class Streams {
  @DistributedLock('k')
  declared(make: Make): Observable<any> {
    return make();
  }

  @DistributedLock('k')
  inferred(make: Make) {
    return make();
  }

  @DistributedLock('k')
  async promised(make: Make): Promise<Observable<any>> {
    return make();
  }

  @DistributedLock('outer')
  @DistributedLock('k')
  stacked(make: Make): Observable<any> {
    return make();
  }

  @DistributedLock('outer')
  @DistributedLock('k')
  async stackedPromised(make: Make) {
    return make();
  }

  @DistributedLock({ key: 'k', waitTime: Infinity })
  patient(make: Make): Observable<any> {
    return make();
  }

  @DistributedLock({ key: 'k', onBusy: 'skip' })
  skipping(make: Make): Observable<any> {
    return make();
  }

  @DistributedLock({ key: 'k', onBusy: () => of(1, 2) })
  fallingBack(make: Make): Observable<any> {
    return make();
  }

  @DistributedLock('k')
  undeclaredPromise(work: () => Promise<unknown>) {
    return work();
  }
}

describe.each(['declared', 'inferred', 'promised', 'stacked', 'stackedPromised'] as const)(
  'an Observable from a %s method',
  (method) => {
    const call = async (service: Streams, make: Make): Promise<{ stream: Observable<any> }> =>
      ({
        stream: /promised/i.test(method) ? await service[method](make) : service[method](make),
      }) as never;

    it('is locked, and in scope, until it completes', async () => {
      const source = new Subject<number>();
      const names: unknown[] = [];
      const { stream } = await call(await redis.instance(Streams), () => {
        names.push(currentLock()?.name);
        return defer(() => (names.push(currentLock()?.name), source));
      });
      const values = collect(stream.pipe(map((value) => value * 2)));
      await until(() => source.observed);
      source.next(1);
      expect(await redis.isLocked('k')).toBe(true);
      source.next(2);
      source.complete();
      expect(await values).toEqual([2, 4]);
      expect(await redis.isLocked('k')).toBe(false);
      expect(names).toEqual(['k', 'k']);
    });

    it('lets nobody in between the method and its stream', async () => {
      const handles = new Set();
      const { stream } = await call(await redis.instance(Streams), () => {
        handles.add(currentLock());
        return defer(() => of(handles.add(currentLock()).size));
      });
      expect(await lastValueFrom(stream)).toBe(1);
    });

    it('is released by unsubscribing', async () => {
      const source = new Subject();
      const { stream } = await call(await redis.instance(Streams), () => source);
      const subscription = stream.subscribe();
      await until(() => source.observed);
      subscription.unsubscribe();
      expect(source.observed).toBe(false);
      await untilFree();
    });

    it('is free for the next call straight after firstValueFrom', async () => {
      const service = await redis.instance(Streams);
      for (const round of [1, 2, 3]) {
        const { stream } = await call(service, () => from(nextTurn(round)));
        expect(await firstValueFrom(stream)).toBe(round);
      }
    });

    it('stops an endless synchronous source', async () => {
      const { stream } = await call(await redis.instance(Streams), () => range(0, Infinity));
      expect(await collect(stream.pipe(take(2)))).toEqual([0, 1]);
    });

    it('passes its error on, and is locked again for a retry', async () => {
      const locked: boolean[] = [];
      const { stream } = await call(await redis.instance(Streams), () =>
        defer(async () => {
          locked.push(await redis.isLocked('k'));
          throw new Error('mine');
        }),
      );
      await expect(collect(stream.pipe(retry(2)))).rejects.toThrow('mine');
      expect(locked).toEqual([true, true, true]);
      expect(await redis.isLocked('k')).toBe(false);
    });

    it('is ended by a loss', async () => {
      const app = await redis.start({ providers: [Streams] });
      const source = new Subject();
      const { stream } = await call(app.get(Streams), () => source);
      const outcome = collect(stream).catch((error) => error);
      await until(() => source.observed);
      await app.get(LockService).getLock('k').forceUnlock();
      expect(await outcome).toBeInstanceOf(LockLostError);
      expect(source.observed).toBe(false);
    });

    it('is not run when the lock is busy', async () => {
      const service = await redis.instance(Streams);
      await redis.occupy('k');
      const make = vi.fn(() => NEVER);
      const outcome = call(service, make).then(({ stream }) => collect(stream));
      await expect(outcome).rejects.toThrow(LockBusyError);
      expect(make).not.toHaveBeenCalled();
    });

    it('holds nothing while nobody subscribes, and is locked for a late subscriber', async () => {
      const service = await redis.instance(Streams);
      const ran = deferred();
      const { stream } = await call(
        service,
        () => (ran.resolve(), defer(() => redis.isLocked('k'))),
      );
      if (method !== 'declared' && method !== 'stacked') await ran.promise;
      await until(async () => (await redis.server.admin.exists('k', 'outer')) === 0);
      expect(await collect(stream)).toEqual([true]);
    });
  },
);

describe('a method declared to return an Observable', () => {
  it('gives a real one, which does nothing until it is subscribed to', async () => {
    const make = vi.fn(() => of(1));
    const stream = (await redis.instance(Streams)).declared(make);
    expect(stream).toBeInstanceOf(Observable);
    await redis.server.admin.ping();
    expect(make).not.toHaveBeenCalled();
  });

  it('stops waiting when its subscriber leaves', async () => {
    const app = await redis.start({ providers: [Streams] });
    await redis.occupy('k');
    const make = vi.fn(() => NEVER);
    const event = firstValueFrom(app.get(LockService).events);
    app.get(Streams).patient(make).subscribe().unsubscribe();
    expect(await event).toMatchObject({ type: 'failed', error: { name: 'AbortError' } });
    expect(make).not.toHaveBeenCalled();
  });

  it('is empty when skipped, and follows a fallback', async () => {
    const service = await redis.instance(Streams);
    await redis.occupy('k');
    expect(await collect(service.skipping(() => NEVER))).toEqual([]);
    expect(await collect(service.fallingBack(() => NEVER))).toEqual([1, 2]);
  });

  it('does not skip for a nested call that is busy', async () => {
    const service = await redis.instance(Streams);
    const nested = () => throwError(() => new LockBusyError('k', 0));
    await expect(collect(service.skipping(nested))).rejects.toThrow(LockBusyError);
  });
});

describe('a method that declares no return type', () => {
  it('runs though nobody awaits it', async () => {
    const ran = deferred<unknown>();
    const service = await redis.instance(Streams);
    const call = service.undeclaredPromise(async () => ran.resolve(currentLock()));
    expect(await ran.promise).toHaveProperty('name', 'k');
    await call;
  });

  it('works with from(), as the promise or the Observable that it is', async () => {
    const service = await redis.instance(Streams);
    const work = vi.fn(async () => undefined);
    const promised = from(service.undeclaredPromise(work));
    expect([await collect(promised), await collect(promised)]).toEqual([[undefined], [undefined]]);
    expect(work).toHaveBeenCalledOnce();
    expect(await collect(from(service.inferred(() => of(1, 2))))).toEqual([1, 2]);
  });
});

describe('a generator', () => {
  class Pages {
    steps: unknown[] = [];

    @DistributedLock('k')
    async *all(fail = false) {
      try {
        for (const page of [1, 2]) {
          this.steps.push(currentLock()?.name);
          yield page;
          if (fail) throw new Error('mine');
        }
        return 'end';
      } finally {
        this.steps.push('finally');
      }
    }

    @DistributedLock({ key: 'k', onBusy: 'skip' })
    async *skipping() {
      yield 1;
    }

    @DistributedLock('k')
    async indirect() {
      return (function* (steps) {
        yield steps.push('ran');
      })(this.steps);
    }
  }

  it('is locked from its first step to its last, and its consumer is not in scope', async () => {
    const pages = await redis.instance(Pages);
    const steps = pages.all();
    expect(await redis.isLocked('k')).toBe(false);
    expect(await steps.next()).toEqual({ value: 1, done: false });
    expect([await redis.isLocked('k'), currentLock()]).toEqual([true, undefined]);
    await steps.next();
    expect(await steps.next()).toEqual({ value: 'end', done: true });
    expect(await redis.isLocked('k')).toBe(false);
    expect(pages.steps).toEqual(['k', 'k', 'finally']);
  });

  it('is released when its consumer stops, or it throws', async () => {
    const pages = await redis.instance(Pages);
    for await (const page of pages.all()) if (page === 1) break;
    expect(await redis.isLocked('k')).toBe(false);
    await expect(collect(from(pages.all(true)))).rejects.toThrow('mine');
    expect(await redis.isLocked('k')).toBe(false);
    expect(pages.steps).toEqual(['k', 'finally', 'k', 'finally']);
  });

  it('takes no step after a loss', async () => {
    const app = await redis.start({ providers: [Pages] });
    const steps = app.get(Pages).all();
    await steps.next();
    await app.get(LockService).getLock('k').forceUnlock();
    await expect(steps.next()).rejects.toThrow(LockLostError);
    expect(app.get(Pages).steps).toEqual(['k', 'finally']);
  });

  it('that is dropped halfway is ended after ten idle leases, and no sooner', async () => {
    const warnings: string[] = [];
    const locks = LockTestingModule.forRoot({
      logger: { warn: (it) => void warnings.push(it) },
      longHoldWarning: Infinity,
    });
    const app = await Test.createTestingModule({ imports: [locks], providers: [Pages] }).compile();
    vi.useFakeTimers();
    onTestFinished(() => (vi.useRealTimers(), app.close()));
    const [pages, lock] = [app.get(Pages), app.get(LockService).getLock('k')];
    const all = pages.all();
    for (const page of [1, 2]) {
      expect((await all.next()).value).toBe(page);
      await vi.advanceTimersByTimeAsync(299_000);
    }
    expect([await lock.isLocked(), warnings]).toEqual([true, []]);

    await vi.advanceTimersByTimeAsync(1000);
    expect([await lock.isLocked(), pages.steps]).toEqual([false, ['k', 'k', 'finally']]);
    const why = 'Pages.all was not asked for its next value for 300000 ms';
    expect(warnings).toEqual([expect.stringContaining(why)]);
    await expect(all.next()).rejects.toMatchObject({
      code: 'LOCK_LOST',
      reason: expect.stringContaining(why),
    });
  });

  it('throws or is empty when the lock is busy', async () => {
    const pages = await redis.instance(Pages);
    await redis.occupy('k');
    await expect(pages.all().next()).rejects.toThrow(LockBusyError);
    expect(await pages.skipping().next()).toEqual({ value: undefined, done: true });
    expect(pages.steps).toEqual([]);
  });

  it('is refused when another kind of method returns it', async () => {
    const pages = await redis.instance(Pages);
    await expect(pages.indirect()).rejects.toThrow('Pages.indirect returned a generator');
    expect(pages.steps).toEqual([]);
  });

  it('is refused when it is synchronous', () => {
    expect(() => {
      class Rows {
        @DistributedLock('k')
        *all() {
          yield 1;
        }
      }
      return Rows;
    }).toThrow('Rows.all: a synchronous generator');
  });
});
