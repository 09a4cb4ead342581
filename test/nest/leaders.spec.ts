import { Injectable, Module, type ModuleMetadata, Scope } from '@nestjs/common';
import { LazyModuleLoader } from '@nestjs/core';
import { Test } from '@nestjs/testing';
import { concatMap, defer, firstValueFrom, fromEvent, interval, lastValueFrom } from 'rxjs';
import { Observable, of, takeUntil, toArray } from 'rxjs';
import { describe, expect, it, onTestFinished } from 'vitest';
import { LeaderOnly, type LeaderTerm, type LockModuleOptions, LockService } from 'nestjs-rlock';
import { DistributedLock, getLockServiceToken, LockModule, WhileLeader } from 'nestjs-rlock';
import { AGES } from '../support/clients.js';
import { aborted, deferred, range, watched } from '../support/promises.js';
import { scripts, startProxy } from '../support/proxy.js';
import { until } from '../support/until.js';
import { useRedis, useSkippingClock } from './harness.js';

const redis = useRedis();

class Outbox {
  readonly log: string[] = [];
  readonly terms: LeaderTerm[] = [];

  @LeaderOnly('outbox')
  async compact(table = 'events') {
    return `compacted ${table}`;
  }

  @WhileLeader('outbox', { watchdogTimeout: AGES })
  async relay(term: LeaderTerm) {
    this.terms.push(term);
    await aborted(term.signal);
    await redis.server.admin.ping();
    this.log.push('relay ended');
  }

  @LeaderOnly('outbox')
  stream(): Observable<number> {
    return of(1);
  }

  @LeaderOnly('outbox')
  @DistributedLock('rows')
  async *rows() {
    yield 1;
  }

  @LeaderOnly('outbox')
  count() {
    return 1;
  }

  onModuleDestroy() {
    this.log.push('destroyed');
  }
}

async function join(metadata?: ModuleMetadata, options?: Partial<LockModuleOptions>) {
  const app = await redis.start(metadata ?? { providers: [Outbox] }, options);
  return { app, election: app.get(LockService).getLeaderElection('outbox') };
}

async function elect(metadata?: ModuleMetadata) {
  const replica = await join(metadata);
  await until(() => replica.election.isLeader);
  return replica;
}

const someoneWaits = async () => (await redis.server.admin.pubsub('CHANNELS')).length > 0;

describe('@WhileLeader', () => {
  it("runs on one app, ends before that app's hooks, and then starts on the next", async () => {
    const first = await (
      await redis.compile({ providers: [Outbox] }, { shutdownTimeout: AGES })
    ).init();
    const a = first.get(Outbox);
    await until(() => a.terms.length);
    const b = (await join()).app.get(Outbox);
    await until(someoneWaits);
    expect(b.terms).toEqual([]);

    await first.close();
    expect(a.log).toEqual(['relay ended', 'destroyed']);
    await until(() => b.terms.length);
    expect(b.terms[0]!.fencingToken).toBeGreaterThan(a.terms[0]!.fencingToken);
  });

  it('uses the lease that any method of the election gives', async () => {
    await elect();
    expect(await redis.server.admin.pttl('rlock:leader:outbox')).toBeGreaterThan(AGES / 2);
  });

  it('runs again in the next term, and unsubscribes from an Observable between them', async () => {
    const log: string[] = [];
    class Feed {
      @WhileLeader('outbox')
      follow() {
        return new Observable(() => {
          log.push('subscribed');
          return () => log.push('unsubscribed');
        });
      }
    }
    const { election } = await elect({ providers: [Feed] });
    await election.resign();
    await until(() => log.length === 3);
    expect(log).toEqual(['subscribed', 'unsubscribed', 'subscribed']);
  });

  it("waits for a pipeline's step, if the method ends its source and awaits its last value", async () => {
    const log: string[] = [];
    class Feed {
      @WhileLeader('outbox')
      follow({ signal }: LeaderTerm) {
        const step = async () => {
          log.push('step began');
          await aborted(signal);
          await redis.server.admin.ping();
          log.push('step ended');
        };
        const steps = interval(1).pipe(takeUntil(fromEvent(signal, 'abort')), concatMap(step));
        return lastValueFrom(steps, { defaultValue: undefined });
      }
    }
    const { election } = await elect({ providers: [Feed] });
    await until(() => log.length);
    await election.stop();
    expect(log.at(-1)).toBe('step ended');
  });

  it('hands over when the method throws, and logs the error', async () => {
    const warnings: string[] = [];
    class Broken {
      @WhileLeader('outbox')
      async relay() {
        await until(someoneWaits);
        throw new Error('the broker is down');
      }
    }
    const logger = { warn: (message: string) => void warnings.push(message) };
    const { election } = await join({ providers: [Broken] }, { logger });
    await until(() => election.isLeader);
    await elect();
    expect(warnings).toEqual([expect.stringContaining('the broker is down')]);
  });

  class Late {
    @WhileLeader('outbox')
    relay() {}
  }

  it.each(['the app', 'the lazy module'])(
    'in a lazy module is refused, with forRoot in %s',
    async (where) => {
      const root = LockModule.forRoot({ redis: redis.server.url });
      const [eager, lazy] = where === 'the app' ? [[root], []] : [[], [root]];
      @Module({ imports: lazy, providers: [Late] })
      class LazyModule {}
      const app = await (await Test.createTestingModule({ imports: eager }).compile()).init();
      onTestFinished(() => app.close());
      await expect(
        app.get(LazyModuleLoader).load(() => LazyModule, { logger: false }),
      ).rejects.toThrow(/^Late\.relay would never run.*lazy module/);
    },
  );

  it.each([
    ['a class', Late],
    ['a factory', { provide: Late, useFactory: () => new Late() }],
  ])('is refused if two modules list its provider, as %s', async (_, provider) => {
    @Module({ providers: [provider] })
    class Shop {}
    @Module({ providers: [provider] })
    class Admin {}
    await expect(join({ imports: [Shop, Admin] })).rejects.toThrow(
      'Late.relay would run twice at once, because both Shop and Admin list Late',
    );
  });

  it('runs once if two modules import the one that lists its provider', async () => {
    @Module({ providers: [Outbox], exports: [Outbox] })
    class Shared {}
    @Module({ imports: [Shared], providers: [{ provide: 'alias', useExisting: Outbox }] })
    class Shop {}
    const { app } = await elect({ imports: [Shared, Shop] });
    expect(app.get(Outbox).terms).toHaveLength(1);
  });

  it('holds its election in its connection', async () => {
    class Elsewhere {
      @WhileLeader('outbox', { connection: 'other' })
      relay() {}
    }
    const other = LockModule.forRoot({ name: 'other', redis: redis.server.url, prefix: 'o:' });
    const { app, election } = await join({ imports: [other], providers: [Elsewhere] });
    const locks = app.get<LockService>(getLockServiceToken('other'));
    await until(() => locks.getLeaderElection('outbox').isLeader);
    expect(await election.leader()).toBeNull();
  });
});

describe('@LeaderOnly', () => {
  async function results(outbox: Outbox) {
    const rows = [];
    for await (const row of outbox.rows()) rows.push(row);
    const values = await firstValueFrom(outbox.stream().pipe(toArray()));
    return [await outbox.compact('jobs').then((it) => it), values, rows, outbox.count()];
  }

  it('runs on the leader, and is skipped on a follower, where only a call that can wait asks Redis', async () => {
    const leader = await elect();
    expect(await results(leader.app.get(Outbox))).toEqual(['compacted jobs', [1], [1], 1]);

    const proxy = await startProxy(redis.server);
    const follower = await join(undefined, { redis: proxy.url });
    // One attempt, and one more after subscribing.
    await until(async () => (await someoneWaits()) && proxy.count(scripts) >= 2);
    await follower.app.get(LockService).ping();
    expect(await results(follower.app.get(Outbox))).toEqual([undefined, [], [], undefined]);
    proxy.commands.length = 0;
    expect(follower.app.get(Outbox).count()).toBeUndefined();
    // Longer than the second after which a waiter would poll.
    await redis.server.admin.blpop('nothing', 1.5);
    expect(proxy.commands).toEqual([]);
  });

  class Compactor {
    @LeaderOnly('outbox')
    async compact() {
      return true;
    }
  }

  it('joins the election by itself, even from a request-scoped provider', async () => {
    const providers = [{ provide: Compactor, useClass: Compactor, scope: Scope.REQUEST }];
    const { app } = await elect({ providers });
    expect(await (await app.resolve(Compactor)).compact()).toBe(true);
  });

  it('in a lazy module joins at its first call', async () => {
    @Module({ providers: [Compactor] })
    class LazyModule {}
    const { app } = await join({});
    const compactor = (await app.get(LazyModuleLoader).load(() => LazyModule)).get(Compactor);
    expect(await compactor.compact()).toBe(true);
  });

  it('in a lazy module that has forRoot joins at its first call too', async () => {
    @Module({ imports: [LockModule.forRoot({ redis: redis.server.url })], providers: [Compactor] })
    class LazyModule {}
    const app = await (await Test.createTestingModule({}).compile()).init();
    const module = await app.get(LazyModuleLoader).load(() => LazyModule, { logger: false });
    onTestFinished(() => module.get(LockService, { strict: false }).close());
    expect(await module.get(Compactor).compact()).toBe(true);
  });

  it('is not skipped on a follower that is being elected, since no other replica leads', async () => {
    const leader = await elect();
    const proxy = await startProxy(redis.server);
    const follower = await join(undefined, { redis: proxy.url });
    // One attempt, and one more after subscribing.
    await until(async () => (await someoneWaits()) && proxy.count(scripts) >= 2);
    await follower.app.get(LockService).ping();
    const grant = proxy.holdReplies(scripts);
    await leader.election.stop();
    await grant.reached;
    const result = follower.app.get(Outbox).compact();
    grant.release();
    expect(await result).toBe('compacted events');
  });

  it('refuses to give a promise for a plain value, while it is not known who leads', async () => {
    class Counter {
      onApplicationBootstrap() {
        this.count();
      }

      @LeaderOnly('outbox')
      count(): number | undefined {
        return 1;
      }
    }
    await expect(join({ providers: [Counter] })).rejects.toThrow(
      /^Counter\.count did not run.*Declare it as "async"/,
    );
  });

  describe("called by a provider's factory, with `disabled` on another provider", () => {
    class Disabled {
      @WhileLeader('outbox', { disabled: true })
      relay() {}
    }
    const seed = {
      provide: 'seed',
      inject: [Compactor],
      useFactory: (compactor: Compactor) => compactor.compact(),
    };

    it('does not make the replica a candidate', async () => {
      await expect(join({ providers: [Compactor, seed, Disabled] })).rejects.toThrow(
        'this replica is not a candidate',
      );
    });

    it('leaves the election, if that provider is made only afterwards', async () => {
      const later = { provide: Disabled, inject: ['seed'], useFactory: () => new Disabled() };
      const { election } = await join({ providers: [Compactor, seed, later] });
      expect(election.isLeader).toBe(false);
    });
  });

  it('in a bootstrap hook runs on one of three apps, before any @WhileLeader method', async () => {
    const log: string[] = [];
    class Migrations {
      async onApplicationBootstrap() {
        await this.migrate();
        await redis.server.admin.ping();
        log.push('started');
      }

      @LeaderOnly('outbox')
      async migrate() {
        log.push('migrated');
      }

      @WhileLeader('outbox')
      relay() {
        log.push(`relayed after ${log.includes('started') ? 'a' : 'no'} start`);
      }
    }
    await Promise.all(range(3).map(() => join({ providers: [Migrations] })));
    expect(log.filter((it) => it !== 'started')).toEqual(['migrated', 'relayed after a start']);
  });
});

describe("a leader's work that outlasts its term", () => {
  const KEY = 'rlock:leader:outbox';

  /** A leader, and a follower that waits. Each step of the work lasts until `finish`. */
  async function leaderAndFollower(options: Partial<LockModuleOptions>) {
    const [log, warnings]: [string[], string[]] = [[], []];
    const [entered, finish] = [deferred(), deferred()];
    async function step() {
      entered.resolve();
      await finish.promise;
      await redis.server.admin.ping();
      log.push('work ended');
      return 'done';
    }
    class Work {
      @LeaderOnly('outbox', { watchdogTimeout: AGES })
      async promise() {
        return step();
      }

      @LeaderOnly('outbox')
      stream(): Observable<string> {
        return defer(step);
      }

      @LeaderOnly('outbox')
      async *generator() {
        yield await step();
      }

      onModuleDestroy() {
        log.push('destroyed');
      }
    }
    const logger = { warn: (message: string) => void warnings.push(message) };
    onTestFinished(() => finish.resolve());
    const leader = await join({ providers: [Work] }, { logger, ...options });
    const { fencingToken } = await until(() => leader.election.term);
    const follower = await join();
    follower.election.whileLeader(() => log.push('next term'));
    await until(someoneWaits);

    /** The leader's ping follows any release that it has sent, so Redis has run that by then. */
    async function expectLockKept() {
      await leader.app.get(LockService).ping();
      expect([await follower.election.leader(), log]).toMatchObject([{ fencingToken }, []]);
    }
    const work = leader.app.get(Work);
    return { leader, follower, work, step, entered, finish, log, warnings, expectLockKept };
  }

  type Work = Awaited<ReturnType<typeof leaderAndFollower>>['work'];

  it.each<[string, (work: Work) => Promise<unknown>]>([
    ['a promise', (work) => work.promise()],
    ['an Observable', (work) => firstValueFrom(work.stream())],
    [
      'a generator',
      async (work) => {
        for await (const value of work.generator()) return value;
        return undefined;
      },
    ],
  ])('keeps the next leader and the hooks waiting, if the app closes in %s', async (_, call) => {
    const { leader, work, entered, finish, log, warnings, expectLockKept } =
      await leaderAndFollower({ shutdownTimeout: AGES });
    const result = call(work);
    await entered.promise;
    const closed = leader.app.close();
    await until(() => !leader.election.isLeader);
    await expectLockKept();

    finish.resolve();
    expect(await result).toBe('done');
    await closed;
    await until(() => log.includes('next term'));
    expect([log[0], log.slice(1).sort(), warnings]).toEqual([
      'work ended',
      ['destroyed', 'next term'],
      [],
    ]);
  });

  it('keeps the next leader waiting, if it resigns in a step of 12 s', async () => {
    const skip = useSkippingClock();
    const { leader, step, finish, log, warnings, expectLockKept } = await leaderAndFollower({
      shutdownTimeout: '10s',
    });
    const remove = leader.election.whileLeader(step);
    remove();
    const resigned = watched(leader.election.resign());
    await expectLockKept();
    skip(12_000);
    await expectLockKept();
    expect([resigned.isSettled, warnings]).toEqual([
      false,
      [expect.stringContaining('keeps the next leader waiting')],
    ]);

    finish.resolve();
    // As a candidate it could win again, if this process stalled for longer than a reservation.
    await Promise.all([resigned, leader.election.stop()]);
    await until(() => log.includes('next term'));
    expect(log).toEqual(['work ended', 'next term']);
  });

  it("leaves the lock to expire, if it also outlasts the shutdown's limit", async () => {
    const { leader, follower, work, entered, log, warnings } = await leaderAndFollower({
      shutdownTimeout: 20,
    });
    const { fencingToken } = leader.election.term!;
    void work.promise();
    await entered.promise;
    await leader.app.close();
    expect([await follower.election.leader(), log]).toMatchObject([
      { fencingToken },
      ['destroyed'],
    ]);
    expect(await redis.server.admin.pttl(KEY)).toBeGreaterThan(0);
    expect(warnings.at(-1)).toContain('the client closed while it was held');
  });
});

describe('a replica that is not to lead', () => {
  @Injectable()
  class Command {
    constructor(private readonly locks: LockService) {}

    async onApplicationBootstrap() {
      await this.locks.getLeaderElection('outbox').stop();
    }
  }

  class Disabled {
    @LeaderOnly('outbox', { disabled: true })
    async compact() {}
  }

  describe.each([
    ['stop() in a bootstrap hook', Command],
    ['disabled on one method', Disabled],
  ])('by %s', (_, provider) => {
    it('stays out until start(), and fails a call that would run nowhere', async () => {
      const { app, election } = await join({ providers: [Outbox, provider] });
      const outbox = app.get(Outbox);
      await expect(outbox.compact()).rejects.toMatchObject({
        code: 'LOCK_UNAVAILABLE',
        message: expect.stringContaining('there is no leader, and this replica is not a candidate'),
      });
      expect([await election.leader(), outbox.terms]).toEqual([null, []]);
      election.start();
      expect(await outbox.compact()).toBe('compacted events');
      expect(outbox.terms).toHaveLength(1);
    });

    it('skips a call while another leads', async () => {
      await elect();
      const { app } = await join({ providers: [Outbox, provider] });
      expect(await app.get(Outbox).compact()).toBeUndefined();
    });
  });
});

describe.each([
  ['@WhileLeader', WhileLeader as typeof LeaderOnly],
  ['@LeaderOnly', LeaderOnly],
])('%s stops start-up', (_name, Decorator) => {
  function define(...args: Parameters<typeof LeaderOnly>) {
    class Relay {
      @Decorator(...args)
      async run() {}
    }
    return Relay;
  }

  it.each<[Parameters<typeof LeaderOnly>, string]>([
    [[''], 'name'],
    [['outbox', { watchdogTimeout: '5 parsecs' }], '5 parsecs'],
    [['outbox', { lease: '5s' } as never], 'no option "lease"'],
  ])('for the arguments %j, and names the method', (args, problem) => {
    expect(() => define(...args)).toThrow(new RegExp(`^Relay\\.run: .*${problem}`));
  });

  it('for two different leases of one election', async () => {
    const providers = [Outbox, define('outbox', { watchdogTimeout: '5s' })];
    await expect(join({ providers })).rejects.toThrow(/^Relay\.run: .*watchdogTimeout/);
  });

  it('without LockModule', async () => {
    const builder = Test.createTestingModule({ providers: [define('outbox')] });
    await expect(builder.compile()).rejects.toThrow('needs LockModule.forRoot()');
  });
});
