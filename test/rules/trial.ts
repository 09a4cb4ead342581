import type { Redis } from 'ioredis';
import { expect } from 'vitest';
import {
  type Claim,
  globalClock,
  type Primitives,
  type Store,
} from '../../libs/core/src/internal.js';
import { Random } from '../simulation/world/random.js';
import { DirectRecords } from '../support/direct-records.js';
import { setTime } from './virtual-time.js';

export const CLIENTS = ['A/1@a', 'B/2@b', 'C/3@c'];
const STARTS_AT = Date.UTC(2030, 0);

/** How many times each kind of answer has been compared. */
export type Tally = Record<string, number>;

/** One random history, played against the Lua and against the rules. */
export class Trial {
  readonly random: Random;
  time = STARTS_AT;
  /** Fair waiters whose process has died. Redis lists them until they reach the head of the queue. */
  readonly dead = new Set<string>();
  private readonly rules: Store;
  private readonly history: string[] = [];
  private claims = 0;

  constructor(
    private readonly seed: number,
    private readonly redis: Store,
    private readonly admin: Redis,
    fencing: 'clock' | 'counter',
    private readonly tally: Tally,
  ) {
    this.random = new Random(seed);
    this.rules = new DirectRecords({ ...globalClock, epochMs: () => this.time }).open(fencing);
  }

  async pass(ms: number): Promise<void> {
    this.history.push(`${ms} ms pass`);
    await setTime(this.admin, (this.time += ms));
  }

  claim(client = this.random.pick(CLIENTS), details: Partial<Claim> = {}): Claim {
    const { random } = this;
    const leaseMs = random.pick([random.integer(50, 900), random.integer(1000, 9000), 60_000]);
    const label = random.pick([undefined, 'Orders.place', 'two words']);
    return {
      owner: `${client}:${++this.claims}`,
      leaseMs,
      permits: 1,
      label,
      askedAt: this.time,
      ...details,
    };
  }

  /** Makes one call in both stores, and gives the answer once it is known to be the same. */
  call(
    kind: keyof Primitives | [kind: 'limiter', limit: number],
    method: string,
    ...args: unknown[]
  ) {
    const [row, limit] = typeof kind === 'string' ? [kind] : kind;
    return this.compare(`${row}.${method}`, [limit, ...args], (store) => {
      const primitive = store.open(row, 'x', limit);
      return Reflect.apply(Reflect.get(primitive, method), primitive, args);
    });
  }

  async compare(
    what: string,
    args: unknown[],
    ask: (store: Store) => Promise<unknown>,
  ): Promise<any> {
    const [lua, rules] = await Promise.all(
      [this.redis, this.rules].map((it) => ask(it).then((answer) => normal(what, answer), failure)),
    );
    this.history.push(`${what} ${JSON.stringify(args)} -> ${JSON.stringify(rules)}`);
    // Redis keeps a key through its last millisecond, so its advice may be that much longer.
    if (lua?.retryInMs - rules?.retryInMs === 1) lua.retryInMs--;
    // A limiter's Lua does not look at every lease, so it may advise a try that is too soon.
    for (const advice of what === 'limiter.attempt' ? ['retryInMs', 'nextRetryInMs'] : [])
      if (lua[advice] > 0 && (lua[advice] < rules[advice] || lua[advice] === 1))
        lua[advice] = rules[advice];
    if (lua?.waiters) lua.waiters = lua.waiters.filter(({ owner }) => !this.dead.has(owner));
    if (JSON.stringify(lua) !== JSON.stringify(rules))
      expect(rules, `Seed ${this.seed}:\n${this.history.join('\n')}\n`).toEqual(lua);
    const outcome = rules?.error ?? rules?.type ?? rules?.granted ?? rules?.held ?? rules?.locked;
    const label = outcome === undefined ? what : `${what} ${outcome}`;
    this.tally[label] = (this.tally[label] ?? 0) + 1;
    return rules;
  }
}

/** Runs and holders come in no particular order. */
function inFixedOrder(a: any, b: any): number {
  return a?.holdCount ? a.owner.localeCompare(b.owner) : a?.tick - b?.tick || 0;
}

function failure(error: Error & { code?: string }) {
  if (!error.code) throw error;
  return { error: error.code };
}

/** Leaves out what says nothing, such as a flag that is not set, and what only a network can add. */
function normal(what: string, answer: any): any {
  if (/withdraw|enqueue/.test(what)) return undefined;
  if (typeof answer !== 'object' || answer === null) return answer;
  if (Array.isArray(answer)) return answer.map((it) => normal(what, it)).sort(inFixedOrder);
  const optional = [
    'mayRunAgain',
    'allowsLocalHandoff',
    'isByOutsider',
    'abandoned',
    'formerTicks',
  ];
  const entries = Object.entries<any>(answer).filter(([name, value]) => {
    const isUnset = optional.includes(name) && (value === false || value?.length === 0);
    return value !== undefined && !isUnset && name !== 'listeners' && name !== 'hasNoCount';
  });
  return Object.fromEntries(
    entries.sort(([a], [b]) => (a < b ? -1 : 1)).map(([name, it]) => [name, normal(what, it)]),
  );
}
