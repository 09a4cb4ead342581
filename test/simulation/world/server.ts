import { clientOf, globalClock, RELEASED } from '../../../libs/core/src/internal.js';
import type {
  Attempt,
  Backlog,
  Claim,
  Granted,
  MultiAttempt,
} from '../../../libs/core/src/internal.js';
import type {
  LockRecord,
  RecordStore,
  Waitable,
  WaitMode,
} from '../../../libs/core/src/internal.js';
import { takenUntil } from '../../../libs/core/src/kinds/reentrant.js';
import type { Holder } from '../../../libs/core/src/kinds/shared/record.js';
import { DirectRecords } from '../../support/direct-records.js';
import { STARTS_AT, type Timeline } from './timeline.js';

/** A call of a primitive's method. */
export interface Command {
  readonly target: Waitable;
  readonly method: string;
  readonly args: readonly unknown[];
}

/** `isBehindWaiters`: no holder keeps it out, so the store cannot say when it will next be free. */
export type ServerAttempt = Attempt & { readonly isBehindWaiters?: boolean };

/** Runs the kinds' own rules on each command, and tells the checks what the records hold. */
export class Server {
  readonly records: DirectRecords;
  readonly store: RecordStore;
  /** By name: a lease as it was before its release, unless the name has been granted since. */
  readonly lastReleased = new Map<string, { holder: Holder; claim: Claim }>();
  /** The id of every receipt so far, lapsed or not. */
  readonly receipts = new Set<string>();
  /** The clients whose release of a limiter has left it to their next command to wake the others. */
  private readonly yetToWake = new Set<string>();
  /** How many holders a name has room for, if a workload has made it a limiter. */
  limit: number | undefined;

  constructor(timeline: Timeline) {
    this.records = new DirectRecords({ ...globalClock, epochMs: () => timeline.epochMs });
    this.store = this.records.open();
  }

  record(name: string): LockRecord {
    return this.records.get(name);
  }

  /** Of a semaphore or a latch. */
  count(name: string): number {
    return this.record(name).count?.value ?? 0;
  }

  setCount(name: string, value: number): number {
    this.records.change(name, { count: { value } });
    return value;
  }

  holds(owner: string, name: string): boolean {
    return this.record(name).holders.some((it) => it.owner === owner);
  }

  /** When a name next has room, as things stand. */
  leasedUntil(name: string): number {
    const { holders, reservation } = this.record(name);
    const ends = (reservation ? [reservation] : holders).map((it) => it.expiresAt - STARTS_AT);
    return ends.sort((a, b) => b - a)[(this.limit ?? 1) - 1] ?? -Infinity;
  }

  /** When a client can expect a name. Not while another's waiter, who may be paused, is first. */
  freeAt(name: string, client: string): number {
    const { queue, places, reservation } = this.record(name);
    const ahead = this.limit ? places.map((it) => it.client) : queue.slice(0, 1).map(clientOf);
    if ([...ahead, ...this.yetToWake].some((it) => it !== client)) return Infinity;
    return reservation?.client === client ? -Infinity : this.leasedUntil(name);
  }

  /** The clients that have a place in some queue. */
  queued(): string[] {
    const records = this.records.names.map((name) => this.record(name));
    return records.flatMap(({ places, turns }) => [...places.map((it) => it.client), ...turns]);
  }

  async execute({ target, method, args }: Command): Promise<unknown> {
    if (method === 'release') this.noteRelease(target.name, args[0] as Claim);
    if (target.rules.kind === 'limiter' && /attempt|withdraw/.test(method))
      this.yetToWake.delete(clientOf((args[0] as Claim).owner));
    if (target.rules.kind === 'limiter' && method === 'release' && args[1] === 'local')
      this.yetToWake.add(clientOf((args[0] as Claim).owner));
    const answer: unknown = await Reflect.apply(Reflect.get(target, method), target, args);
    for (const { id } of this.record(target.name).receipts) this.receipts.add(id);
    if (method !== 'attempt' || target.rules.kind === 'multi') return answer;
    const attempt = answer as Attempt;
    if (attempt.granted) this.lastReleased.delete(target.name);
    const { holders, places } = this.record(target.name);
    const isKeptOut = holders.some(({ kind }) => kind !== 'read' || target.rules.kind !== 'read');
    const isBehindWaiters = !attempt.granted && !isKeptOut && places.length > 0;
    return isBehindWaiters ? { ...attempt, isBehindWaiters } : attempt;
  }

  /** Several locks that one command takes, or none of them, as Redis offers. */
  atomicMultiLock(members: readonly Waitable[]) {
    const { lastReleased } = this;
    const isTaken = (name: string, { owner }: Claim) =>
      !this.holds(owner, name) && takenUntil(this.record(name), clientOf(owner));
    return {
      name: members.map(({ name }) => name).join(),
      rules: { kind: 'multi' },
      async attempt(claim: Claim, _mode: WaitMode, backlog: Backlog): Promise<MultiAttempt> {
        const blocker = members.findIndex(({ name }) => isTaken(name, claim));
        if (blocker !== -1) return { granted: false, retryInMs: 0, blocker };
        for (const { name } of members) lastReleased.delete(name);
        const grants = await Promise.all(members.map((it) => it.attempt(claim, 'none', backlog)));
        return { granted: true, fencingTokens: grants.map((it) => (it as Granted).fencingToken) };
      },
      async release(claim: Claim) {
        await Promise.all(members.map((it) => it.release(claim, 'none', 0)));
        return RELEASED;
      },
    };
  }

  private noteRelease(name: string, claim: Claim): void {
    const holder = this.record(name).holders.find(({ owner }) => owner === claim.owner);
    if (holder) this.lastReleased.set(name, { holder, claim });
  }
}
