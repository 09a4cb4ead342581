import type { AcquireOptions, LockClientOptions, LockEvent, RLock } from 'nestjs-rlock/core';
import { onTestFinished, vi } from 'vitest';
import { LockClient } from '../../../libs/core/src/internal.js';
import { ManualClock } from './manual-clock.js';
import { ScriptedStore } from './scripted-store.js';

export interface Outcome<T> {
  state: 'pending' | 'resolved' | 'rejected';
  value: T;
  error?: any;
}

/** How a promise stands. Reading this, unlike awaiting, cannot hang a test. */
export function track<T>(promise: Promise<T>): Outcome<T> {
  const outcome = { state: 'pending' } as Outcome<T>;
  promise.then(
    (value) => Object.assign(outcome, { state: 'resolved', value }),
    (error) => Object.assign(outcome, { state: 'rejected', error }),
  );
  return outcome;
}

/** A client on a scripted store and a manual clock. Every jittered delay is at its longest. */
export function setUp(
  options: Partial<LockClientOptions> = {},
  clock = new ManualClock(),
  store = new ScriptedStore(),
) {
  const random = vi.spyOn(Math, 'random').mockReturnValue(1);
  onTestFinished(() => random.mockRestore());
  const warnings: string[] = [];
  const logger = { warn: (message: string) => void warnings.push(message) };
  const client = new LockClient(
    { redis: 'unused', logger, ...options },
    () => store.startedOn(clock),
    clock,
  );

  return {
    client,
    store,
    clock,
    warnings,
    lock: client.getLock('a'),

    /** Takes a lock that is free. */
    hold: async (lock: RLock, options?: AcquireOptions, fencingToken?: number) => {
      const call = track(lock.tryLock(options));
      await (await store.next('attempt')).grant(fencingToken);
      return call.value!;
    },

    /** Refuses a call before and after it subscribes, which leaves it asleep for 20 s. */
    putToSleep: async <T>(call: Promise<T>) => {
      const outcome = track(call);
      await store.refuse();
      store.setSubscribed(true);
      await store.refuse();
      return outcome;
    },

    recordEvents: () => {
      const events: LockEvent[] = [];
      client.observe({ onEvent: (event) => void events.push(event) });
      return events;
    },
  };
}
