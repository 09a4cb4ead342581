// The ways in which a holder can make a call for its own lock, with no library but Node's.
import { EventEmitter } from 'node:events';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { LockBusyError, type LockClient } from 'nestjs-rlock/core';

export type Call = () => Promise<string>;
/** Makes the call from inside the lock, and gives its result. */
export type Form = (call: Call) => PromiseLike<unknown>;

/** Hands the call's outcome over by a callback, so that nothing awaits the call itself. */
export function unawaited(start: (call: Call) => unknown): Form {
  return (call) =>
    new Promise((resolve, reject) => {
      const tell = (result: string) => (resolve(result), result);
      start(() => call().then(tell, (error) => (reject(error), 'refused')));
    });
}

async function deep(call: Call, depth: number): Promise<string> {
  return depth === 0 ? await call() : await deep(call, depth - 1);
}

async function returned(call: Call, depth: number): Promise<string> {
  return depth === 0 ? call() : returned(call, depth - 1);
}

export const AWAITED: Record<string, Form> = {
  await: async (call) => await call(),
  'await, after other awaits': async (call) => (await nextTurn(), await call()),
  return: (call) => call(),
  'return from async functions': (call) => returned(call, 5),
  'await through 500 functions': (call) => deep(call, 500),
  'a then chain': (call) =>
    nextTurn()
      .then(call)
      .then((it) => it)
      .catch((error) => Promise.reject(error))
      .finally(() => {}),
  'a promise that it resolves': (call) =>
    new Promise((resolve, reject) => void call().then(resolve, reject)),
  'Promise.all': async (call) => (await Promise.all([nextTurn(), call()]))[1],
  'Promise.allSettled': async (call) => {
    const [outcome] = await Promise.allSettled([call()]);
    return outcome.status === 'fulfilled' ? outcome.value : Promise.reject(outcome.reason);
  },
  'Promise.any': (call) => Promise.any([call()]).catch((error) => Promise.reject(error.errors[0])),
  'Promise.race': (call) => Promise.race([call(), new Promise(() => {})]),
  'for await': async (call) => {
    async function* results() {
      yield await call();
    }
    let last;
    for await (const result of results()) last = result;
    return last;
  },
};

export const NOT_AWAITED: Record<string, Form> = {
  'a call that is not awaited': unawaited((call) => void call()),
  'an async function that is not awaited': unawaited((call) => void deep(call, 3)),
  emit: unawaited((call) => new EventEmitter().on('paid', () => void call()).emit('paid')),
  setTimeout: unawaited((call) => setTimeout(() => void call())),
  queueMicrotask: unawaited((call) => queueMicrotask(() => void call())),
  'the loser of a race': (call) =>
    unawaited((it) => void Promise.race([it(), Promise.resolve()]))(call),
};

/** What the form's call comes to: `'entered'`, or `'busy'`. */
export async function outcomeOf(locks: LockClient, form: Form, reentrant?: boolean) {
  const name = `lock ${Math.random()}`;
  const call = () => locks.withLock(name, { reentrant }, () => 'entered');
  try {
    return await locks.withLock(name, () => form(call));
  } catch (error) {
    if (error instanceof LockBusyError) return 'busy';
    throw error;
  }
}
