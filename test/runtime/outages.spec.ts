import { LockUnavailableError } from 'nestjs-rlock/core';
import { describe, expect, it } from 'vitest';
import { NoEffectError, UnconfirmedError } from '../../libs/core/src/internal.js';
import { setUp, track } from './support/set-up.js';

const unsent = new NoEffectError('down');

function setUpOutage(options?: Parameters<typeof setUp>[0]) {
  const rig = setUp(options);
  const { store, clock } = rig;
  const fail = async () => (await store.next('attempt')).fail(unsent);
  /** Fails the attempt that is due, and waits for the next, `times` times. */
  const stayDown = async (times: number) => {
    for (let left = times; left > 0; left--) {
      await fail();
      await clock.advance(199);
      expect(await store.pending()).toEqual([]);
      await clock.advance(1);
    }
  };
  return { ...rig, fail, stayDown };
}

describe('a waiter with an outageTimeout', () => {
  it('tries every 200 ms with the same claim, and gets the lock when the store is back', async () => {
    const { lock, store, clock, stayDown } = setUpOutage();
    const call = track(lock.lock({ outageTimeout: 1000 }));
    const first = await store.next('attempt');
    await first.fail(unsent);
    await clock.advance(200);
    await stayDown(2);
    await store.accept('attempt', { claim: first.claim });
    expect(call.value.isHeld).toBe(true);
  });

  it.each([
    ['its own', { outageTimeout: 5000 }, { outageTimeout: 600 }],
    ["the client's", { outageTimeout: 600 }, {}],
    ['its waitTime', {}, { outageTimeout: 5000, waitTime: 600 }],
  ])('fails at the limit: %s', async (_, ofClient, ofCall) => {
    const { lock, stayDown, fail } = setUpOutage(ofClient);
    const call = track(lock.lock(ofCall));
    await stayDown(3);
    expect(call.state).toBe('pending');
    await fail();
    expect(call.error).toBe(unsent);
  });

  it('tries at its deadline, between two retries', async () => {
    const { lock, clock, fail } = setUpOutage();
    const call = track(lock.lock({ outageTimeout: 5000, waitTime: 50 }));
    await fail();
    await clock.advance(50);
    await fail();
    expect(call.error).toBe(unsent);
  });

  it('counts each outage from its own start', async () => {
    const { lock, store, clock, stayDown, fail } = setUpOutage();
    const call = track(lock.lock({ outageTimeout: 400 }));
    await stayDown(2);
    await store.refuse({}, 1000);
    await clock.advance(1000);
    await stayDown(2);
    await fail();
    expect(call.error).toBe(unsent);
  });

  it('counts from its own call if the outage began before', async () => {
    const { lock, stayDown, fail } = setUpOutage({ outageTimeout: 400 });
    const first = track(lock.lock());
    await stayDown(1);
    const second = track(lock.lock());
    await stayDown(2);
    expect([first.state, second.state]).toEqual(['rejected', 'pending']);
    await fail();
    expect(second.error).toBe(unsent);
  });

  it('stays while those around it that have none fail', async () => {
    const { lock, stayDown } = setUpOutage();
    const calls = [0, 1000, 0].map((outageTimeout) => track(lock.lock({ outageTimeout })));
    await stayDown(1);
    expect(calls.map(({ state }) => state)).toEqual(['rejected', 'pending', 'rejected']);
  });

  it('gets a new owner after an unknown outcome, so that the undoing cannot end its hold', async () => {
    const { lock, store, clock } = setUpOutage();
    const call = track(lock.lock({ outageTimeout: 1000, leaseTime: 5000 }));
    const first = await store.next('attempt');
    await first.fail(new LockUnavailableError('timed out'));
    await store.accept('release', { claim: first.claim });
    await clock.advance(200);
    const { claim } = await store.accept('attempt', { claim: { leaseMs: 5000 } });
    expect(claim.owner).not.toBe(first.claim.owner);
    track(call.value.unlock());
    await store.accept('release', { claim });
  });

  it('does not take a lease that is shorter than a round trip for an outage', async () => {
    const { lock, store, clock } = setUpOutage();
    const call = track(lock.lock({ outageTimeout: 60_000, leaseTime: 50 }));
    for (let round = 0; round < 3; round++) {
      await clock.advance(50);
      await store.accept('attempt');
    }
    expect(call.error.message).toContain('took longer to grant');
  });

  it('undoes a grant that was not confirmed once, since no copy of it can run late', async () => {
    const { lock, store, clock } = setUpOutage();
    const call = track(lock.tryLock());
    await (await store.next('attempt')).fail(new UnconfirmedError('0 of 1 did'));
    await store.accept('release');
    await clock.advance(60_000);
    expect([call.error.message, await store.pending()]).toEqual(['0 of 1 did', []]);
  });

  it('has at most 256 attempts in flight, and sends the next as each is granted', async () => {
    const { client, store } = setUpOutage({ outageTimeout: 60_000 });
    for (let call = 0; call < 1000; call++) track(client.getLimiter('a', 1000).lock());
    expect(await store.pending()).toHaveLength(256);
    for (let grant = 0; grant < 3; grant++) await store.accept('attempt');
    expect((await store.pending()).length).toBeOneOf([255, 256]);
  });

  it('fails at once if the failure is no outage', async () => {
    const { lock, store } = setUpOutage();
    const call = track(lock.lock({ outageTimeout: 1000 }));
    await (await store.next('attempt')).fail(new Error('WRONGTYPE'));
    expect(call.error.message).toBe('WRONGTYPE');
  });

  it('does not try beside another during an outage', async () => {
    const { client, store, stayDown } = setUpOutage({ outageTimeout: 1000 });
    track(client.getSemaphore('a').acquire());
    await stayDown(1);
    track(client.getSemaphore('a').acquire());
    expect(await store.pending()).toEqual(['attempt a']);
  });
});
