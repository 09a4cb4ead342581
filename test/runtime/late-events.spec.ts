import { describe, expect, it } from 'vitest';
import { setUp, track } from './support/set-up.js';

describe('a multi-lock that is giving its members back, to let an earlier one go first', () => {
  async function givingBack() {
    const rig = setUp();
    const { client, store } = rig;
    const earlier = new AbortController();
    track(client.getMultiLock('a', 'c').lock({ signal: earlier.signal }));
    await store.refuse({ name: 'a' });
    await store.refuse({ name: 'a' });
    const call = track(client.getMultiLock('b', 'c').lock());
    await store.accept('attempt', { name: 'b' });
    await store.refuse({ name: 'c' });
    return { ...rig, earlier, call, release: await store.next('release', { name: 'b' }) };
  }

  it('goes on at once if that one has ended meanwhile', async () => {
    const { store, earlier, release } = await givingBack();
    earlier.abort();
    await store.accept('withdraw');
    await release.answer();
    expect(await store.pending()).toEqual(['attempt b']);
  });

  it('is rejected if the client closes meanwhile', async () => {
    const { client, store, call, release } = await givingBack();
    const closing = track(client.close());
    const withdrawal = await store.next('withdraw');
    await release.answer();
    await withdrawal.answer();
    expect([closing.state, call.state]).toEqual(['resolved', 'rejected']);
  });
});

it("repeats the release of every member after a multi-lock's attempt was sent twice", async () => {
  const { client, store, clock } = setUp();
  store.offerAtomicMultiLocks();
  const call = track(client.getMultiLock('a', 'b').lock());
  await (await store.next('attempt')).answer({ granted: true, mayRunAgain: true });
  track(call.value.unlock());
  for (const name of ['a', 'b']) await store.accept('release', { name });
  await clock.advance(2000);
  expect(await store.pending()).toEqual(['release a', 'release b']);
});

it('gives up its place before the store closes, with an attempt and a release in flight', async () => {
  const { client, store, lock, hold } = setUp();
  const held = await hold(lock);
  track(lock.lock());
  const attempt = await store.next('attempt');
  track(held.unlock());
  const release = await store.next('release');
  track(client.close());
  await store.pending();
  await attempt.refuse();
  await release.answer();
  expect([await store.pending(), store.isClosed]).toEqual([['withdraw a'], false]);
});
