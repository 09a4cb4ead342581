import { getEventListeners } from 'node:events';
import type { AcquireOptions, LockHandle, RLock } from 'nestjs-rlock/core';
import { describe, expect, it } from 'vitest';
import { settle } from './support/manual-clock.js';
import { type Outcome, setUp, track } from './support/set-up.js';

type Branch = Outcome<LockHandle | null>;

const statesOf = (...branches: Branch[]) => branches.map(({ state }) => state);

async function leave({ value }: Branch): Promise<void> {
  track(value!.unlock());
  await settle();
}

/** A scope holds a write lock, and the store agrees to all that its branches ask. */
async function writing() {
  const rig = setUp();
  const lock = rig.client.getReadWriteLock('a');
  const outer = await rig.hold(lock.writeLock());
  rig.store.agreesToAll = true;
  const ask = async (side: RLock, options?: AcquireOptions, scope = outer): Promise<Branch> => {
    const call = track(scope.run(() => side.tryLock({ waitTime: Infinity, ...options })));
    await settle();
    return call;
  };
  return {
    ...rig,
    outer,
    read: ask.bind(undefined, lock.readLock()),
    write: ask.bind(undefined, lock.writeLock()),
  };
}

describe('a branch that waits for another of its scope', () => {
  it('is busy at once if it will not wait, and sends nothing', async () => {
    const { store, write } = await writing();
    await write();
    store.agreesToAll = false;
    expect([(await write({ waitTime: 0 })).value, await store.pending()]).toEqual([null, []]);
  });

  it.each(['enters', 'is cancelled', 'times out'])(
    'keeps the process alive until it %s, and leaves no listener',
    async (end) => {
      const { clock, write } = await writing();
      const cancel = new AbortController();
      const first = await write();
      const second = await write({ waitTime: 500, signal: cancel.signal });
      expect(clock.keepsProcessAlive).toBe(true);
      if (end === 'enters') await leave(first);
      if (end === 'is cancelled') cancel.abort('stop');
      await clock.advance(end === 'times out' ? 500 : 0);
      expect(second.error).toBe(end === 'is cancelled' ? 'stop' : undefined);
      expect(second.value?.isHeld).toBe(end === 'enters' ? true : undefined);
      expect(clock.keepsProcessAlive).toBe(false);
      expect(getEventListeners(cancel.signal, 'abort')).toEqual([]);
    },
  );

  it('is not in the way of later branches once it has given up', async () => {
    const { clock, write } = await writing();
    const cancel = new AbortController();
    const first = await write();
    await write({ waitTime: 500 });
    await write({ signal: cancel.signal });
    const last = await write();
    cancel.abort();
    await clock.advance(500);
    expect(last.state).toBe('pending');
    await leave(first);
    expect(last.value!.isHeld).toBe(true);
  });
});

describe('the readers and writers of one scope', () => {
  it('let a reader pass a writer that waits', async () => {
    const { read, write } = await writing();
    await read();
    expect(statesOf(await write(), await read())).toEqual(['pending', 'resolved']);
  });

  it('let all the readers that wait in together, also those behind a writer', async () => {
    const { read, write } = await writing();
    const first = await write();
    const waiting = [await read(), await write(), await read()];
    await leave(first);
    expect(statesOf(...waiting)).toEqual(['resolved', 'pending', 'resolved']);
  });

  it('keep readers out behind a writer that came before them', async () => {
    const { read, write } = await writing();
    const first = await write();
    const [writer, reader] = [await write(), await read()];
    await leave(first);
    expect(statesOf(writer, reader)).toEqual(['resolved', 'pending']);
    await leave(writer);
    expect(reader.state).toBe('resolved');
  });

  it('keep a writer out until a reader inside a reader has left too', async () => {
    const { read, write } = await writing();
    const reader = await read();
    const inner = await read({}, reader.value!);
    const writer = await write();
    await leave(reader);
    expect(writer.state).toBe('pending');
    await leave(inner);
    expect(writer.state).toBe('resolved');
  });
});
