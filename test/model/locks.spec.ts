import { type LockClient, type LockHandle, LockLostError } from 'nestjs-rlock/core';
import { expect, it } from 'vitest';
import { eventually } from '../support/eventually.js';
import { failureOf } from '../support/promises.js';
import { inEachStore, takeFrom } from './support.js';

/** The whole model: a list of holds, each over some names, shared or not. */
interface Hold {
  readonly names: string;
  readonly shared: boolean;
  /** Outermost first. */
  readonly handles: LockHandle[];
  readonly reenter: () => Promise<LockHandle | null>;
}

type Open = (
  locks: LockClient,
  base: string,
  which: number,
) => { lock: any; names: string; shared?: boolean };

const KINDS: Record<string, Open> = {
  reentrant: (locks, base) => ({ lock: locks.getLock(`${base}a`), names: 'a' }),
  fair: (locks, base) => ({ lock: locks.getFairLock(`${base}a`), names: 'a' }),
  fenced: (locks, base) => ({ lock: locks.getFencedLock(`${base}a`), names: 'a' }),
  red: (locks, base) => ({ lock: locks.getRedLock(`${base}a`, { quorum: 'all' }), names: 'a' }),
  'read-write'(locks, base, which) {
    const [lock, shared] = [locks.getReadWriteLock(`${base}a`), which % 3 > 0];
    return { lock: shared ? lock.readLock() : lock.writeLock(), names: 'a', shared };
  },
  multi(locks, base, which) {
    const names = ['a', 'b', 'c', 'ab', 'bc', 'abc'][which % 6]!;
    return { lock: locks.getMultiLock(...Array.from(names, (name) => base + name)), names };
  },
};

inEachStore((check) => {
  it.each(Object.entries(KINDS))('the %s lock agrees with a sequential model', (kind, open) =>
    check(['try', 'try', 're-enter', 'release', 'release', 'force'], async (base, steps) => {
      const holds: Hold[] = [];
      let lastToken = 0;
      for (const { action, who, which } of steps) {
        const { lock, names, shared = false } = open(who, base, which);
        const met = holds.filter((hold) =>
          Array.from(names).some((name) => hold.names.includes(name)),
        );
        const chosen = holds[which % holds.length];

        if (action === 'try') {
          const handle = await lock.tryLock();
          expect(handle !== null).toBe(met.every((hold) => hold.shared && shared));
          if (handle && kind === 'fenced') expect(handle.fencingToken).toBeGreaterThan(lastToken);
          else expect(handle?.fencingToken).toBeUndefined();
          lastToken = handle?.fencingToken ?? lastToken;
          if (handle)
            holds.push({ names, shared, handles: [handle], reenter: () => lock.tryLock() });
        } else if (action === 're-enter' && chosen) {
          const handle = await chosen.handles.at(-1)!.run(chosen.reenter);
          expect(handle).toMatchObject({ fencingToken: chosen.handles[0]!.fencingToken });
          chosen.handles.push(handle!);
        } else if (action === 'release' && chosen) {
          await takeFrom(chosen.handles, which)!.unlock();
          if (chosen.handles.length === 0) takeFrom(holds, which);
        } else if (action === 'force' && kind !== 'multi') {
          const forced = met.filter((hold) => hold.shared === shared);
          expect(await lock.forceUnlock()).toBe(forced.length > 0);
          for (const hold of forced) {
            takeFrom(holds, holds.indexOf(hold));
            for (const it of hold.handles)
              expect(await failureOf(it.unlock())).toBeInstanceOf(LockLostError);
          }
        }

        const { holders } = await open(who, base, 5).lock.inspect();
        expect(holders.map((it: any) => `${it.name.at(-1)}${it.holdCount}`).sort()).toEqual(
          holds
            .flatMap((it) => Array.from(it.names, (name) => `${name}${it.handles.length}`))
            .sort(),
        );
      }
    }),
  );

  it('the fair queue agrees with a list', () =>
    check(['join', 'join', 'cancel', 'release'], async (name, steps, observer) => {
      // The first holds, and the rest wait.
      const line: { handle: Promise<LockHandle>; cancel: AbortController; label: string }[] = [];
      for (const [index, { action, who, which }] of steps.entries()) {
        if (action === 'join') {
          const [cancel, label] = [new AbortController(), `caller ${index}`];
          const handle = who.getFairLock(name).lock({ signal: cancel.signal, label });
          handle.catch(() => {});
          line.push({ handle, cancel, label });
        } else if (action === 'cancel' && line.length > 1) {
          line.splice(1 + (which % (line.length - 1)), 1)[0]!.cancel.abort();
        } else if (action === 'release') {
          await (await line.shift()?.handle)?.unlock();
        }
        await line[0]?.handle;
        await eventually(async () => {
          const { holders, waiters } = await observer.getFairLock(name).inspect();
          return [holders[0]?.label, holders.length + waiters.length];
        }, [line[0]?.label, line.length]);
      }
      for (const { cancel } of line) cancel.abort();
    }));
});
