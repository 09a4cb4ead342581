import { AsyncLocalStorage } from 'node:async_hooks';
import { expect } from 'vitest';
import { GRANTED, RELEASED, RULES } from '../../../libs/core/src/internal.js';
import type { Claim, Listener, Primitives, Store } from '../../../libs/core/src/internal.js';
import type { WaitReport, RecordedWaits } from '../../../libs/core/src/internal.js';
import type { Clock, KindRules, LocalQueue } from '../../../libs/core/src/internal.js';
import { Confirmations } from '../../../libs/core/src/stores/shared/turns/confirmations.js';
import { openQueue } from '../../../libs/core/src/stores/shared/turns/turns.js';
import { settle } from './manual-clock.js';

const SUCCESS = {
  attempt: GRANTED,
  renew: true,
  release: RELEASED,
  confirm: 'nobody',
  transfer: true,
  enqueue: undefined,
  withdraw: undefined,
  forceUnlock: true,
  inspect: { locked: false, holders: [], waiters: [] },
  ping: undefined,
  claimTick: undefined,
  renewRun: true,
  endRun: RELEASED,
  read: undefined,
  exchangeWaits: { time: 0, ownCount: 0, waits: [] },
};
type Method = keyof typeof SUCCESS;

/** One call to the store. Each way to answer it resolves once the runtime has reacted. */
export class StoreCall {
  readonly reply: Promise<any>;
  readonly runInItsContext = AsyncLocalStorage.snapshot();
  declare readonly kind: string;
  declare readonly claim: Claim;
  declare readonly to: Claim;
  private resolve!: (value: unknown) => void;
  private reject!: (error: unknown) => void;

  constructor(
    readonly method: Method,
    readonly name: string,
    args: object,
  ) {
    Object.assign(this, args);
    this.reply = new Promise((resolve, reject) => Object.assign(this, { resolve, reject }));
  }

  answer(value: unknown = SUCCESS[this.method]): Promise<void> {
    this.resolve(value);
    return settle();
  }

  grant(fencingToken?: number): Promise<void> {
    return this.answer({ granted: true, fencingToken });
  }

  refuse(retryInMs = 20_000): Promise<void> {
    return this.answer({ granted: false, retryInMs });
  }

  /** Answers a confirmation: the store no longer has the claim. */
  deny(): Promise<void> {
    this.resolve(undefined);
    return settle();
  }

  fail(error: unknown): Promise<void> {
    this.reject(error);
    return settle();
  }
}

/** A store that decides nothing: a test takes each call in turn, and answers it. */
export class ScriptedStore implements Store {
  readonly listeners = new Set<Listener>();
  /** While this is set, every call succeeds at once and is not recorded. */
  agreesToAll = false;
  isClosed = false;
  atomicMultiLock: Store['atomicMultiLock'];
  openQueue!: Store['openQueue'];
  /** The claim that each subscription was opened for, oldest first. */
  readonly subscribed: Claim[] = [];
  /** The shard of each name that has one. */
  shards: Record<string, string> = {};
  /** Tells the client that recent writes may be lost. */
  failOver!: () => void;
  private readonly calls: StoreCall[] = [];

  constructor(private readonly recentLimit = 0) {}

  open<Row extends keyof Primitives>(kind: Row, name: string, limit?: number): Primitives[Row] {
    const rules = RULES[kind];
    const send = (method: Method, args = {}) => this.send(method, name, { kind, ...args });
    const primitive = {
      name,
      id: `${rules.family}:${name}`,
      rules,
      limit,
      shard: this.shards[name],
      attempt: (claim: Claim, mode: string, backlog: object) =>
        send('attempt', { claim, mode, backlog }),
      confirm: (claim: Claim) => send('confirm', { claim }),
      transfer: (claim: Claim, to: Claim) => send('transfer', { claim, to }),
      claimTick: (claim: Claim, request: object) => send('claimTick', { claim, ...request }),
      renewRun: (claim: Claim, tick: number, leaseMs: number) =>
        send('renewRun', { claim, tick, leaseMs }),
      endRun: (claim: Claim, tick: number, outcome?: string) =>
        send('endRun', { claim, tick, outcome }),
      read: (registration?: object) => send('read', { registration }),
      renew: (claim: Claim, leaseMs: number, holdCount: number) =>
        send('renew', { claim, leaseMs, holdCount }),
      release: (claim: Claim, handoff: string, delayMs: number) =>
        send('release', { claim, handoff, delayMs }),
      withdraw: (claim: Claim) => send('withdraw', { claim }),
      ...((kind === 'fair' || rules.admits === 'inOrder') && {
        enqueue: (claim: Claim) => send('enqueue', { claim }),
      }),
      ...(kind === 'fair' && { channelKey: ({ owner }: Claim) => owner }),
      forceUnlock: () => send('forceUnlock'),
      inspect: () => send('inspect'),
      listen: (claim: Claim, listener: Listener) => {
        this.subscribed.push(claim);
        this.listeners.add(listener);
        return () => this.listeners.delete(listener);
      },
    };
    return primitive as unknown as Primitives[Row];
  }

  /** It takes turns as Redis does, by the client's clock. */
  startedOn(clock: Clock): this {
    const services = { clock, confirmations: new Confirmations(clock) };
    this.openQueue = (rules: KindRules, queue: LocalQueue) => openQueue(rules, queue, services);
    return this;
  }

  /** From now on several members can be taken by one attempt, whose name joins theirs with `+`. */
  offerAtomicMultiLocks(result: { blocker?: number; fencingTokens?: number[] } = {}): void {
    this.atomicMultiLock = (members) => {
      const all = this.open('reentrant', members.map(({ name }) => name).join('+'));
      const attempt = async (...args: Parameters<typeof all.attempt>) => {
        return { blocker: 0, fencingTokens: [], ...result, ...(await all.attempt(...args)) };
      };
      return { name: all.name, attempt, release: all.release.bind(all) };
    };
  }

  exchangeWaits(report: WaitReport): Promise<RecordedWaits> {
    return this.send('exchangeWaits', '', { report });
  }

  onLeasesInDoubt(listener: () => void): void {
    this.failOver = listener;
  }

  get maxLostReleases(): number {
    return this.recentLimit;
  }

  ping(): Promise<void> {
    return this.send('ping', '', {});
  }

  close(): void {
    this.isClosed = true;
  }

  /** Takes the oldest call, which must be to `method` and have the `expected` arguments. */
  async next(method: Method, expected: object = {}): Promise<StoreCall> {
    await settle();
    const call = this.calls.shift();
    expect(call).toMatchObject({ method, ...expected });
    return call!;
  }

  /** Takes the oldest call as `next` does, and lets it succeed. */
  async accept(method: Method, expected?: object): Promise<StoreCall> {
    const call = await this.next(method, expected);
    await call.answer();
    return call;
  }

  /** Takes the oldest call, which must be an attempt, and refuses it. */
  async refuse(expected?: object, retryInMs?: number): Promise<StoreCall> {
    const call = await this.next('attempt', expected);
    await call.refuse(retryInMs);
    return call;
  }

  /** The calls that the test has not taken, such as `attempt a`. */
  async pending(): Promise<string[]> {
    await settle();
    return this.calls.map(({ method, name }) => `${method} ${name}`);
  }

  setSubscribed(isSubscribed: boolean): void {
    for (const listener of this.listeners) listener.setSubscribed(isSubscribed);
  }

  wake(afterMs = 0): void {
    for (const listener of this.listeners) listener.wake(afterMs);
  }

  private send(method: Method, name: string, args: object): Promise<any> {
    if (this.agreesToAll) return Promise.resolve(SUCCESS[method]);
    const call = new StoreCall(method, name, args);
    this.calls.push(call);
    return call.reply;
  }
}
