import { type LockKind, LockUsageError } from '../../../core/src/index.js';
import {
  type Claim,
  type EndedRun,
  type Listener,
  type LockClient,
  type RunRecord,
  NoEffectError,
  partyOf,
  type RecordedWait,
  type Clock,
  globalClock,
} from '../../../core/src/internal.js';

export interface Lease {
  claim: Claim;
  readonly kind: LockKind | 'permit';
  readonly grantedAt: number;
  readonly fencingToken: number | undefined;
  expiresAt: number;
  holdCount: number;
  /** Its holder has left, and `holdAtLeast` or a ticket keeps it. */
  isUnattended?: boolean;
}

export interface JobState {
  schedule?: string;
  since?: number;
  /** The first tick of `schedule` that has not been taken, or 0 if there is none. */
  next?: number;
  /** The same of a former schedule, if it was due before the change. */
  former?: number | undefined;
  tick?: number;
  /** The latest tick that waits for a run to end. */
  queued?: number;
  last?: EndedRun;
  lastToken: number;
  readonly runs: Map<number, RunRecord>;
}

/** All that is known of one name. Leases expire when it is read, so it needs no timer. */
export class Cell {
  readonly leases = new Map<string, Lease>();
  /** Fair waiters by owner, or waiting readers and writers by client, each with its time of arrival. */
  readonly queue = new Map<string, number>();
  readonly listeners = new Set<Listener>();
  /** The owners whose plain permits can still be taken back. */
  readonly takers = new Set<string>();
  /** A semaphore's available permits, or a latch's count. */
  count: number | undefined;
  /** When a semaphore is removed. */
  countExpiresAt = Infinity;
  lastToken = 0;
  /** The limit that a limiter's latest holder brought. */
  limit: number | undefined;
  job: JobState | undefined;
  /** A test has chosen the one client that may take it next. */
  reservedFor: string | undefined;
  /** A test has made it look held by another process. */
  isOccupied = false;

  constructor(
    readonly name: string,
    private readonly clock: Clock,
  ) {}

  get holders(): Lease[] {
    return [...this.leases.values()];
  }

  grant(claim: Claim, kind: Lease['kind']): Lease {
    const grantedAt = this.clock.now();
    const fencingToken = kind === 'fenced' ? ++this.lastToken : undefined;
    const expiresAt = grantedAt + claim.leaseMs;
    const lease = { claim, kind, grantedAt, fencingToken, expiresAt, holdCount: 1 };
    this.leases.set(claim.owner, lease);
    return lease;
  }

  renew({ owner }: Claim, leaseMs: number, holdCount: number): boolean {
    const lease = this.leases.get(owner);
    if (!lease) return false;
    lease.expiresAt = Math.max(lease.expiresAt, this.clock.now() + leaseMs);
    lease.holdCount = holdCount;
    return true;
  }

  /** Says whether `to` holds it now. */
  transfer(from: Claim, to: Claim): boolean {
    if (this.renew(to, to.leaseMs, 1)) return true;
    const lease = this.leases.get(from.owner);
    if (!lease) return false;
    const expiresAt = this.clock.now() + to.leaseMs;
    const isUnattended = partyOf(to.owner).detached === true;
    this.leases.delete(from.owner);
    this.leases.set(to.owner, { ...lease, claim: to, expiresAt, holdCount: 1, isUnattended });
    this.wake();
    return true;
  }

  /** Removes a semaphore or a latch. */
  deleteCount(): void {
    this.leases.clear();
    this.count = undefined;
    this.countExpiresAt = Infinity;
    this.wake();
  }

  joinQueue(place: string): void {
    if (!this.queue.has(place)) this.queue.set(place, this.clock.now());
  }

  leaveQueue(place: string): void {
    if (this.queue.delete(place)) this.wake();
  }

  /** True if `place` is at the head of the queue, or the queue is empty. */
  isFirst(place: string): boolean {
    const [first = place] = this.queue.keys();
    return first === place;
  }

  /** Ends the leases that `applies` picks, and says whether there were any. */
  end(applies: (lease: Lease) => boolean): boolean {
    const ended = this.holders.filter(applies);
    for (const { claim, kind } of ended) {
      this.leases.delete(claim.owner);
      if (kind === 'permit') this.count = (this.count ?? 0) + claim.permits;
    }
    if (ended.length > 0) this.wake();
    return ended.length > 0;
  }

  /** How long until a lease next expires. */
  untilChange(): number {
    return this.holders.reduce(
      (soonest, it) => Math.min(soonest, it.expiresAt - this.clock.now()),
      Infinity,
    );
  }

  /** Wakes the waiters asynchronously, as a message from Redis would. */
  wake(): void {
    void Promise.resolve().then(() => this.listeners.forEach((listener) => listener.wake(0)));
  }

  refuse(problem: string): never {
    throw new LockUsageError(
      `${JSON.stringify(this.name)} ${problem}. Give each kind its own name.`,
    );
  }
}

/** What Redis would hold. Several stores may share one, as replicas share a server. */
export class MemoryState {
  /** By reporter, and then by id. */
  readonly waits = new Map<string, Map<string, RecordedWait>>();
  waitsRecorded = 0;
  /** The apps that use it, for a test to act on all of them. */
  readonly clients = new Set<LockClient>();
  /** How far a test has moved this store's date on. */
  aheadMs = 0;
  private readonly cells = new Map<string, Cell>();
  private isDown = false;

  constructor(readonly clock: Clock = globalClock) {}

  epochMs(): number {
    return Math.floor(this.clock.epochMs()) + this.aheadMs;
  }

  /** Reaches a cell whether or not Redis seems down. */
  cell(name: string): Cell {
    const cell = this.cells.get(name) ?? new Cell(name, this.clock);
    this.cells.set(name, cell);
    cell.end(({ expiresAt }) => expiresAt <= this.clock.now());
    if (cell.countExpiresAt <= this.clock.now()) cell.deleteCount();
    return cell;
  }

  /** One command. Like a script, it is atomic. */
  async run<T>(name: string, command: (cell: Cell) => T): Promise<T> {
    if (this.isDown) throw new NoEffectError('Redis is down, because LockTester has taken it down');
    return command(this.cell(name));
  }

  listen(name: string, listener: Listener): () => void {
    const { listeners } = this.cell(name);
    listeners.add(listener);
    void Promise.resolve().then(() => listeners.has(listener) && listener.setSubscribed(true));
    return () => listeners.delete(listener);
  }

  setDown(isDown: boolean): void {
    this.isDown = isDown;
    for (const cell of this.cells.values()) cell.wake();
  }

  all(): Cell[] {
    return [...this.cells.keys()].map((name) => this.cell(name));
  }
}
