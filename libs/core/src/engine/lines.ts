import { LockUnavailableError } from '../model/errors.js';
import type { Claim, Release, Waitable } from '../model/store.js';
import { ignore, jittered, now } from '../model/support.js';
import type { Activity } from './activity.js';
import { Line } from './line.js';
import type { LineHost } from './line.js';
import { Waiter } from './waiter.js';
import type { Grant, Patience, Turn } from './waiter.js';
import { Watchdog } from './watchdog.js';

const RELEASE_RETRY_MS = 500;
/** How long a failed release is retried when no lease will end the claim in its stead. */
const LEASELESS_RETRY_MS = 30_000;

/** How a claim ends. */
export interface Parting {
  readonly turn: Turn | undefined;
  /** Retrying a failed release is pointless after this time. */
  readonly leaseEndsAt: number;
  /** Others stay out until this time. */
  readonly keepUntil: number;
}

/** Every line of a client: the one way in to a claim, and the one way out. */
export class Lines implements LineHost {
  readonly deadlines = new Watchdog<Waiter>({ keepsProcessAlive: true });
  private readonly lines = new Map<string, Line>();
  private readonly retries = new Set<NodeJS.Timeout>();
  private closed = false;

  constructor(
    private readonly polls: boolean,
    /** Calls to the store that are under way. */
    readonly activity: Activity,
  ) {}

  /** Gives what `accept` makes of the grant, or `null` if the store still refused at the deadline. */
  wait<T>(
    target: Waitable,
    claim: Claim,
    patience: Patience,
    accept: (grant: Grant) => T,
  ): Promise<T | null> {
    return new Promise((resolve, reject) => {
      patience.signal?.throwIfAborted();
      const waitsAlone = target.queuesInStore || claim.under !== undefined;
      const key = waitsAlone ? claim.owner : target.id;
      const line = this.lines.get(key) ?? this.open(key);
      line.join(new Waiter(target, claim, patience, line, accept, resolve, reject));
    });
  }

  /** If the store does not answer, it rejects, and goes on trying afterwards. */
  release(target: Waitable, claim: Claim, parting: Parting, onNotHeld = ignore): Promise<void> {
    const lingerMs = parting.keepUntil && Math.max(0, Math.ceil(parting.keepUntil - now()));
    const line = target.takesTurns && lingerMs === 0 ? this.lines.get(target.id) : undefined;
    const next = line?.succession(parting.turn, parting.leaseEndsAt) ?? 'leaves';
    this.activity.begin();
    const reply = target.release(claim, next, lingerMs);
    // The next attempt travels with the release, in one round trip.
    if (next === 'keeps') line?.wake(0);
    return reply.then(
      (release) => {
        this.afterRelease(target, release);
        this.activity.end();
        if (!release.held) onNotHeld();
      },
      (error: unknown) => {
        if (error instanceof LockUnavailableError) this.retryRelease(target, claim, parting);
        this.wake(target);
        this.activity.end();
        throw error;
      },
    );
  }

  discard(target: Waitable, claim: Claim): void {
    const leaseEndsAt = now() + (claim.leaseMs === Infinity ? LEASELESS_RETRY_MS : claim.leaseMs);
    this.release(target, claim, { turn: undefined, leaseEndsAt, keepUntil: 0 }).catch(ignore);
  }

  wake(target: Waitable): void {
    this.lines.get(target.id)?.wake(0);
  }

  retire(line: Line, queued: Waiter | undefined): void {
    if (this.lines.get(line.key) !== line) return;
    this.lines.delete(line.key);
    const withdrawal = queued?.target.withdraw?.(queued.claim);
    // A place that is not given up lapses by itself.
    if (withdrawal) this.activity.track(withdrawal).catch(ignore);
  }

  /** Rejects the waiters that `applies` picks, in every line. */
  dismiss(error: unknown, applies: (waiter: Waiter) => boolean): void {
    for (const line of this.lines.values()) line.dismiss(error, applies);
  }

  close(): void {
    this.closed = true;
    for (const retry of this.retries) clearTimeout(retry);
  }

  private open(key: string): Line {
    const line = new Line(key, this, !this.polls);
    this.lines.set(key, line);
    return line;
  }

  private afterRelease(target: Waitable, { retryInMs }: Release): void {
    const line = this.lines.get(target.id);
    if (line) line.afterRelease(retryInMs);
    else if (retryInMs > 0 && !this.closed) this.open(target.id).rest(retryInMs);
  }

  private retryRelease(target: Waitable, claim: Claim, parting: Parting): void {
    if (this.closed || now() >= parting.leaseEndsAt) return;
    const retry = setTimeout(() => {
      this.retries.delete(retry);
      this.release(target, claim, { ...parting, turn: undefined }).catch(ignore);
    }, jittered(RELEASE_RETRY_MS)).unref();
    this.retries.add(retry);
  }
}
