import { AsyncLocalStorage } from 'node:async_hooks';
import { currentLock, type LeaderTerm, LockUsageError } from 'nestjs-rlock/core';
import { describe, expect, it, vi } from 'vitest';
import { NoEffectError, engineOf } from '../../libs/core/src/internal.js';
import { aborted } from '../support/promises.js';
import { settle } from './support/manual-clock.js';
import { type Outcome, setUp, track } from './support/set-up.js';

const NAME = 'rlock:leader:a';
const [ATTEMPT, RELEASE] = [`attempt ${NAME}`, `release ${NAME}`];

/** An election that is not started. A `task` lasts until the test ends it. */
function candidate(options?: Parameters<typeof setUp>[0]) {
  const rig = setUp(options);
  const election = rig.client.getLeaderElection('a');
  const changes: boolean[] = [];
  election.onChange((isLeader) => void changes.push(isLeader));
  const tasks: { term: LeaderTerm; end(value?: unknown): void; fail(error: unknown): void }[] = [];
  const task = (term: LeaderTerm) => new Promise((end, fail) => tasks.push({ term, end, fail }));
  const win = async () => (await rig.store.next('attempt')).grant(7);
  /** The next attempt comes after exactly `ms`. */
  const expectPause = async (ms: number) => {
    await rig.clock.advance(ms - 1);
    expect([await rig.store.pending(), rig.clock.keepsProcessAlive]).toEqual([[], true]);
    await rig.clock.advance(1);
    expect(await rig.store.pending()).toEqual([ATTEMPT]);
  };
  return { ...rig, election, changes, tasks, task, win, expectPause };
}

async function leading(options?: Parameters<typeof setUp>[0]) {
  const rig = candidate(options);
  rig.election.start();
  await rig.win();
  return { ...rig, term: rig.election.term! };
}

describe('a candidate', () => {
  it('waits anew when it is given another lease', async () => {
    const { client, store, election } = candidate();
    election.start();
    await store.refuse();
    client.getLeaderElection('a', { watchdogTimeout: 2000 });
    await store.accept('withdraw');
    await store.accept('attempt', { claim: { leaseMs: 2000 } });
    expect(election.isLeader).toBe(true);
  });

  it('sends nothing until it starts, and one attempt however often it does', async () => {
    const { election, store } = candidate();
    await Promise.all([election.resign(), election.stop()]);
    expect([election.isCandidate, await store.pending()]).toEqual([false, []]);
    election.start();
    election.start();
    await store.refuse({ name: NAME, kind: 'leader', claim: { leaseMs: 10_000, label: 'a' } });
    expect([election.isCandidate, election.isLeader, election.term]).toEqual([
      true,
      false,
      undefined,
    ]);
    await election.stop();
    expect(await store.pending()).toEqual([`withdraw ${NAME}`]);
  });

  it('leads once it is granted, and is renewed with no warning of a long hold', async () => {
    const { election, store, clock, term, changes, warnings } = await leading({
      longHoldWarning: 1,
    });
    expect(term).toMatchObject({ name: 'a', fencingToken: 7, signal: { aborted: false } });
    await clock.advance(3400);
    await store.accept('renew', { leaseMs: 10_000 });
    expect([election.isLeader, changes, warnings]).toEqual([true, [true], []]);
  });

  it('waits through an outage without a word', async () => {
    const { election, store, expectPause, warnings } = candidate();
    election.start();
    await (await store.next('attempt')).fail(new NoEffectError('down'));
    await expectPause(200);
    expect(warnings).toEqual([]);
  });

  it('logs any other failure, and pauses for twice as long each time, up to 30 s', async () => {
    const { election, store, expectPause, warnings } = candidate();
    election.start();
    for (const ms of [1000, 2000, 4000, 8000, 16_000, 30_000, 30_000]) {
      await (await store.next('attempt')).fail(new LockUsageError('wrong type'));
      await store.accept('release');
      await store.accept('withdraw');
      await expectPause(ms);
    }
    expect(warnings).toEqual(Array(7).fill('The election "a" could not be joined: wrong type'));
  });

  it('stops at once in a pause, and leaves no timer', async () => {
    const { election, store, clock } = candidate();
    election.start();
    await (await store.next('attempt')).fail(new LockUsageError('wrong type'));
    await store.accept('release');
    const stopped = track(election.stop());
    await settle();
    expect([stopped.state, clock.timers.size]).toEqual(['resolved', 0]);
  });

  it('logs nothing when it stops waiting', async () => {
    const { election, store, warnings, changes } = candidate();
    election.start();
    await store.refuse();
    await election.stop();
    expect([election.isCandidate, warnings, changes]).toEqual([false, [], []]);
  });

  it.each([
    ['stops', []],
    ['stalls', [ATTEMPT]],
  ])('does not lead if it %s as the grant arrives', async (event, next) => {
    const { client, election, store, clock, changes, win } = candidate();
    const act = vi.fn().mockImplementationOnce(() => {
      if (event === 'stops') void election.stop();
      else clock.stall(10_000);
    });
    client.observe({ onEvent: act });
    election.start();
    await win();
    await store.accept('release');
    expect([changes, await store.pending()]).toEqual([[], next]);
  });

  it('works outside the async context of whoever started it or added a task', async () => {
    const context = new AsyncLocalStorage<string>();
    const { election, win } = candidate();
    const seen: unknown[] = [];
    const addTask = () => election.whileLeader(() => seen.push(context.getStore()));
    context.run('request', () => (addTask(), election.start()));
    await win();
    context.run('request', addTask);
    expect(seen).toEqual([undefined, undefined]);
  });

  it.each(['is not started', 'leads', 'has that lease already'])(
    'sends nothing for a lease that it is given while it %s',
    async (how) => {
      const { client, store, election, win } = candidate();
      if (how !== 'is not started') election.start();
      if (how === 'leads') await win();
      if (how === 'has that lease already') await store.refuse();
      client.getLeaderElection('a', { watchdogTimeout: how.startsWith('has') ? 10_000 : 2000 });
      expect([await store.pending(), election.isLeader]).toEqual([[], how === 'leads']);
    },
  );

  it('that was stopped and started again is still stopped at shutdown', async () => {
    const { client, store, election } = candidate();
    election.start();
    track(election.stop());
    election.start();
    await store.accept('attempt');
    track(engineOf(client).lifecycle.beginShutdown());
    expect([election.isCandidate, await store.pending()]).toEqual([false, [RELEASE]]);
  });
});

describe('a term', () => {
  it('ends at once by resign(), which waits for the release, and the candidate stands again', async () => {
    const { election, store, term, changes, win } = await leading();
    const resigned = track(election.resign());
    expect([election.isLeader, changes]).toEqual([false, [true, false]]);
    expect(term.signal.reason).toMatchObject({ code: 'LOCK_LOST', reason: 'the leader resigned' });
    track(election.resign());
    const release = await store.next('release');
    expect(resigned.state).toBe('pending');
    await release.answer();
    await win();
    expect([resigned.state, changes]).toEqual(['resolved', [true, false, true]]);
    expect(election.term).not.toBe(term);
  });

  it('ends by stop(), and a new start waits for its release', async () => {
    const { election, store } = await leading();
    const stopped = track(election.stop());
    expect([election.isLeader, election.isCandidate]).toEqual([false, false]);
    election.start();
    const release = await store.next('release');
    expect([stopped.state, await store.pending()]).toEqual(['pending', []]);
    await release.answer();
    expect([stopped.state, await store.pending()]).toEqual(['resolved', [ATTEMPT]]);
  });

  it('ends with the reason of its loss, and the candidate stands again at once', async () => {
    const { store, clock, term, changes } = await leading();
    await clock.advance(3400);
    await (await store.next('renew')).answer(false);
    expect(changes).toEqual([true, false]);
    expect(term.signal.reason.reason).toContain('no longer held in the store');
    expect(await store.pending()).toEqual([RELEASE, ATTEMPT]);
  });

  it.each(['isLeader', 'signal'])('is over, by its %s, straight after a stall', async (sign) => {
    const { election, clock, term } = await leading();
    clock.stall(10_000);
    expect(sign === 'signal' ? !term.signal.aborted : election.isLeader).toBe(false);
    expect(term.signal.reason.reason).toContain('could not be renewed');
  });

  it('ends when its own lock is released from a task', async () => {
    const { election, changes } = await leading();
    election.whileLeader(() => currentLock()!.unlock());
    expect([election.isLeader, changes]).toEqual([false, [true, false]]);
  });

  it('ends at shutdown, which waits for it, and no other begins', async () => {
    const { client, election, store } = await leading();
    const shutdown = track(engineOf(client).lifecycle.beginShutdown());
    election.start();
    const release = await store.next('release');
    expect([shutdown.state, election.isCandidate]).toEqual(['pending', false]);
    await release.answer();
    expect([shutdown.state, await store.pending()]).toEqual(['resolved', []]);
  });

  it('is released before the client closes, even with no time to wait', async () => {
    const { client, election, store, warnings } = await leading({ shutdownTimeout: 0 });
    election.whileLeader(({ signal }) => aborted(signal));
    const closing = track(client.close());
    await store.accept('release');
    expect([closing.state, warnings]).toEqual(['resolved', []]);
  });

  it("is left to expire if its work outlasts the shutdown's limit", async () => {
    const { client, election, store, clock, task, warnings } = await leading({
      shutdownTimeout: 500,
    });
    election.whileLeader(task);
    const closing = track(
      engineOf(client)
        .lifecycle.beginShutdown()
        .then(() => client.close()),
    );
    await clock.advance(999);
    expect(closing.state).toBe('pending');
    await clock.advance(1);
    expect([closing.state, await store.pending()]).toEqual(['resolved', []]);
    expect(warnings.at(-1)).toContain('the client closed while it was held');
  });
});

describe('a task', () => {
  it('runs in each term, once for each time that it was added and not removed', async () => {
    const { election, store, win } = candidate();
    const task = vi.fn();
    const remove = election.whileLeader(task);
    election.whileLeader(task);
    election.start();
    await win();
    expect(task.mock.calls).toEqual([[election.term], [election.term]]);
    remove();
    track(election.resign());
    await store.accept('release');
    await win();
    expect([task.mock.calls.length, election.isLeader]).toEqual([3, true]);
  });

  it('runs once if a listener adds it as the term begins', async () => {
    const { election, task, tasks, win } = candidate();
    election.onChange(() => void election.whileLeader(task));
    election.start();
    await win();
    expect(tasks).toHaveLength(1);
  });

  it('does not start in a term that is ending', async () => {
    const { election, task, tasks } = await leading();
    track(election.resign());
    election.whileLeader(task);
    expect(tasks).toEqual([]);
  });

  it('keeps the lock until it stops, and may then throw', async () => {
    const { election, store, task, tasks, warnings } = await leading();
    election.whileLeader(task);
    track(election.resign());
    expect(await store.pending()).toEqual([]);
    tasks[0]!.fail(new Error('aborted'));
    await store.accept('release');
    expect([warnings, await store.pending()]).toEqual([[], [ATTEMPT]]);
  });

  it('that ignores the end is logged after shutdownTimeout, and keeps the lock renewed', async () => {
    const { election, store, clock, task, tasks, warnings } = await leading({
      shutdownTimeout: 500,
    });
    election.whileLeader(task);
    const resigned = track(election.resign());
    await clock.advance(499);
    expect(warnings).toEqual([]);
    await clock.advance(1);
    expect(warnings).toEqual([
      'The leader of "a" has work that ignores the end of its term, and keeps the next leader waiting. Watch term.signal.',
    ]);
    for (let renewals = 0; renewals < 4; renewals++) {
      await clock.advance(3400);
      await store.accept('renew');
    }
    expect([resigned.state, await store.pending()]).toEqual(['pending', []]);
    tasks[0]!.end();
    await store.accept('release');
    expect([resigned.state, warnings.length]).toEqual(['resolved', 1]);
  });

  it.each(['resign', 'stop'] as const)('can await %s(), even inside a lock', async (method) => {
    const { client, election, store } = await leading();
    let call!: Outcome<void>;
    election.whileLeader(() => {
      const ending = client.withLock('b', () => election[method]());
      call = track(ending);
      return ending;
    });
    await store.accept('attempt', { name: 'b' });
    await store.accept('release', { name: 'b' });
    expect([call.state, await store.pending()]).toEqual(['resolved', [RELEASE]]);
  });

  it('is not the holder of another lock, whose resign() does wait', async () => {
    const { lock, election, store, hold } = await leading();
    const resigned = track((await hold(lock)).run(() => election.resign()));
    expect([await store.pending(), resigned.state]).toEqual([[RELEASE], 'pending']);
  });

  it('that fails is logged, and ends the term', async () => {
    const { election, term, changes, warnings } = await leading();
    const error = new Error('broken');
    election.whileLeader(() => {
      throw error;
    });
    await settle();
    expect(warnings).toEqual([`The leader of "a" resigns, because a task failed: ${error.stack}`]);
    expect(term.signal.reason.reason).toBe('a task of the leader failed');
    expect(changes).toEqual([true, false]);
  });

  it.each([
    ['a term of 30 s that failed', 30_000, true, 4000],
    ['a longer one', 30_001, true, 2000],
    ['a term that did not fail', 0, false, 1000],
  ])('that fails again pauses longer, counting anew after %s', async (_, ms, fails, pauseMs) => {
    const { client, election, store, clock, task, tasks, win, expectPause } = candidate();
    client.getLeaderElection('a', { watchdogTimeout: 300_000 });
    const serve = async (lastsMs: number, doesFail: boolean) => {
      await win();
      // The term is renewed meanwhile.
      store.agreesToAll = true;
      await clock.advance(lastsMs);
      store.agreesToAll = false;
      if (doesFail) tasks.at(-1)!.fail('broken');
      else {
        tasks.at(-1)!.end();
        track(election.resign());
      }
      await store.accept('release');
    };
    election.whileLeader(task);
    election.start();
    await serve(0, true);
    await expectPause(1000);
    await serve(ms, fails);
    if (fails) await expectPause(pauseMs / 2);
    await serve(0, true);
    await expectPause(pauseMs);
  });
});

describe('a listener', () => {
  it('that fails is logged, and the others are told', async () => {
    const { election, warnings, win } = candidate();
    const later = vi.fn();
    election.onChange(() => {
      throw new Error('broken');
    });
    election.onChange(later);
    election.start();
    await win();
    expect(warnings).toEqual(['The election "a" has a listener that failed: broken']);
    expect(later.mock.calls).toEqual([[true]]);
  });

  it('that resigns keeps later ones from hearing that they lead, and tasks from starting', async () => {
    const { election, task, tasks, win } = candidate();
    const later = vi.fn();
    election.onChange((isLeader) => void (isLeader && election.resign()));
    election.onChange(later);
    election.whileLeader(task);
    election.start();
    await win();
    expect([later.mock.calls, tasks]).toEqual([[[false]], []]);
  });

  it('runs outside the scope of a task that resigns', async () => {
    const { election } = await leading();
    const seen: unknown[] = [];
    election.onChange(() => void seen.push(currentLock()));
    election.whileLeader(() => election.resign());
    expect(seen).toEqual([undefined]);
  });
});
