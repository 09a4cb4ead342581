import { clientOf, globalClock, RELEASED } from '../../../libs/core/src/internal.js';
import type {
  Attempt,
  Backlog,
  Claim,
  Granted,
  MultiAttempt,
  Waitable,
  WaitMode,
} from '../../../libs/core/src/internal.js';
import {
  HEARTBEAT_MS,
  WAITER_LIFE_MS,
} from '../../../libs/core/src/stores/redis/kinds/shared/protocol.js';
import type {
  Contention,
  PassableGrant,
} from '../../../libs/core/src/stores/redis/turns/passable.js';
import { type Cell, type Lease, MemoryState } from '../../../libs/testing/src/memory/state.js';
import { MemoryStore } from '../../../libs/testing/src/memory/store.js';
import type { Timeline } from './timeline.js';

/** A call of a primitive's method. */
export interface Command {
  readonly target: Waitable;
  readonly method: string;
  readonly args: readonly unknown[];
}

/** `isBehindWaiters`: nobody holds it, so the store cannot say when it will next be free. */
export type ServerAttempt = Attempt & { readonly isBehindWaiters?: boolean };

/** Their last argument is a `changeId`. */
const RECEIPTED = new Set(['trySet', 'add', 'drain', 'delete', 'countDown']);
/** The kinds whose waiters sleep for the holder's whole lease. The others look every second. */
const WITHOUT_HEARTBEAT = new Set(['reentrant', 'fenced', 'leader', 'red']);
const WITH_CLIENT_PLACES = new Set(['read', 'write', 'limiter']);

/** The in-memory store, with what the Redis scripts add to it to survive an unreliable network. */
export class Server {
  readonly store: MemoryStore;
  /** By name: a lease as it was before its release, unless the name has been granted since. */
  readonly lastReleased = new Map<string, Lease>();
  private readonly state: MemoryState;
  private readonly cells = new Map<string, Cell>();
  private readonly receipts = new Map<unknown, Promise<unknown>>();
  /** Claims on plain permits that were undone, and must not take any if they arrive late. */
  private readonly undone = new Set<string>();
  /** When each client in a queue was last heard from, by `<name> <client>`. */
  private readonly heartbeats = new Map<string, number>();

  constructor(private readonly timeline: Timeline) {
    this.state = new MemoryState({
      ...globalClock,
      now: () => timeline.now,
      epochMs: () => timeline.epochMs,
    });
    this.store = new MemoryStore(this.state);
  }

  /** For checks and set-up. Unlike a command, it expires nothing and so wakes nobody. */
  cell(name: string): Cell {
    if (!this.cells.has(name)) this.cells.set(name, this.state.cell(name));
    return this.cells.get(name)!;
  }

  holds(owner: string, name: string): boolean {
    return (this.cell(name).leases.get(owner)?.expiresAt ?? 0) > this.timeline.now;
  }

  /** When a name next has room, as things stand. */
  leasedUntil(name: string): number {
    const { holders, limit = 1 } = this.cell(name);
    return holders.map((it) => it.expiresAt).sort((a, b) => b - a)[limit - 1] ?? -Infinity;
  }

  /** When a client can expect a name. Not while another's fair waiter, who may be paused, is first. */
  freeAt(name: string, client: string): number {
    const { queue, limit } = this.cell(name);
    // A limiter's places are not kept in order.
    const ahead = [...queue.keys()].slice(0, limit ? undefined : 1);
    const isBehind = ahead.some((it) => isFairPlace(it) && clientOfPlace(it) !== client);
    return isBehind ? Infinity : this.leasedUntil(name);
  }

  /** The clients that have a place in some queue. */
  queued(): string[] {
    return this.state.all().flatMap(({ queue }) => [...queue.keys()].map(clientOfPlace));
  }

  async execute({ target, method, args }: Command): Promise<unknown> {
    const claim = args[0] as Claim;
    if (method === 'attempt')
      return this.attempt(target, claim, args[1] as WaitMode, args[2] as Backlog);
    if (method === 'confirm') return this.confirm(target, claim);
    if (method === 'release' && target.rules.kind === 'semaphore') this.undone.add(claim.owner);
    if (method === 'release') this.noteRelease(target.name, claim);
    if (method === 'enqueue') this.heartbeat(this.cell(target.name), claim);
    const run = (): Promise<unknown> => Reflect.apply(Reflect.get(target, method), target, args);
    if (!RECEIPTED.has(method)) return run();
    const changeId = args.at(-1);
    if (!this.receipts.has(changeId)) this.receipts.set(changeId, run());
    return this.receipts.get(changeId)!;
  }

  /** Several locks that one command takes, or none of them. */
  atomicMultiLock(members: readonly Waitable[]) {
    const { lastReleased } = this;
    const isTaken = (name: string, { owner }: Claim) =>
      this.state.cell(name).holders.some(({ claim }) => claim.owner !== owner);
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

  /** Says when a grant may be passed on in memory. */
  private passable({ name, rules }: Waitable, claim: Claim, grant: Granted): PassableGrant {
    const allowsLocalHandoff =
      rules.kind === 'limiter' ? isAlone(this.cell(name), claim) : rules.kind === 'reentrant';
    return allowsLocalHandoff ? { ...grant, allowsLocalHandoff } : grant;
  }

  private confirm({ name, rules }: Waitable, claim: Claim): Contention | undefined {
    const cell = this.state.cell(name);
    const lease = cell.leases.get(claim.owner);
    if (!lease) return undefined;
    cell.renew(claim, claim.leaseMs, 1);
    lease.claim = claim;
    if (rules.kind === 'limiter') return isAlone(cell, claim) ? 'nobody' : 'outsiders';
    return cell.listeners.size > 1 ? 'processes' : 'nobody';
  }

  private async attempt(
    target: Waitable,
    claim: Claim,
    mode: WaitMode,
    backlog: Backlog,
  ): Promise<ServerAttempt> {
    const { kind } = target.rules;
    if (kind === 'multi') return target.attempt(claim, mode, backlog);
    if (this.undone.has(claim.owner)) return { granted: false, retryInMs: HEARTBEAT_MS };
    const cell = this.cell(target.name);
    if (target.enqueue || WITH_CLIENT_PLACES.has(kind)) this.heartbeat(cell, claim, kind);
    if (target.enqueue && mode !== 'none') dropLeftovers(cell, claim);
    const attempt = await target.attempt(claim, mode, backlog);
    if (attempt.granted) this.lastReleased.delete(target.name);
    if (attempt.granted) return this.passable(target, claim, attempt);
    if (WITHOUT_HEARTBEAT.has(kind)) return attempt;
    return {
      granted: false,
      retryInMs: Math.min(attempt.retryInMs, HEARTBEAT_MS),
      isBehindWaiters: (cell.leases.size === 0 && cell.queue.size > 0) || undefined,
    };
  }

  private noteRelease(name: string, { owner }: Claim): void {
    if (this.holds(owner, name))
      this.lastReleased.set(name, { ...this.cell(name).leases.get(owner)! });
  }

  /** Keeps a client's places alive, and drops those that have been silent for too long. */
  private heartbeat(cell: Cell, { owner }: Claim, kind?: string): void {
    const { now } = this.timeline;
    this.heartbeats.set(`${cell.name} ${heartbeatOf(`${clientOf(owner)}:${kind}`)}`, now);
    for (const other of cell.queue.keys()) {
      if (now - this.heartbeats.get(`${cell.name} ${heartbeatOf(other)}`)! < WAITER_LIFE_MS)
        continue;
      cell.queue.delete(other);
      cell.wake();
    }
  }
}

/** A client's readers and writers each have their own heartbeat. Its fair waiters share one. */
function heartbeatOf(place: string): string {
  return isFairPlace(place) ? clientOfPlace(place) : place;
}

/** A limiter's place is the client's id itself. */
function clientOfPlace(place: string): string {
  return place.includes(':') ? clientOf(place) : place;
}

function isAlone({ queue }: Cell, { owner }: Claim): boolean {
  return [...queue.keys()].every((place) => place === clientOf(owner));
}

function isFairPlace(place: string): boolean {
  return !/:(read|write)$/.test(place);
}

/**
 * A client attempts for its earliest waiter, so a place of its own ahead of that one is left over.
 * If that waiter has no place, those that follow it go to the back too.
 */
function dropLeftovers(cell: Cell, { owner }: Claim): void {
  for (const place of cell.queue.keys()) {
    if (place === owner) return;
    if (clientOf(place) === clientOf(owner)) cell.leaveQueue(place);
  }
}
