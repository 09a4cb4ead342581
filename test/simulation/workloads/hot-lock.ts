import { type LockHandle, LockLostError } from '../../../libs/core/src/index.js';
import { engineOf } from '../../../libs/core/src/internal.js';
import type { Handle } from '../../../libs/core/src/runtime/leases/handle.js';
import type { Entry } from '../checks/occupancy.js';
import { Tokens } from '../checks/tokens.js';
import type { Caller } from '../world/caller.js';
import { STARTS_AT } from '../world/timeline.js';
import type { Replica, Workload, World } from '../world/world.js';
import { single } from './kinds.js';

const MAX_CONFIRMATION_AGE_MS = 5;
const KINDS = ['reentrant', 'reentrant', 'fenced', 'limiter'] as const;
const STRIKES = ['nothing', 'a forced unlock', 'a flush', 'a silent link', 'a pause'] as const;

/** One caller's time inside. */
interface Stay {
  readonly owner: string;
  /** The store no longer had its claim when it left. */
  readonly endedAfterLoss: boolean;
  /** By its client's clock. A release that is answered after this says nothing of a loss. */
  readonly leaseEndsAt: number;
}

/** Many quick calls, mostly of one client, which passes the lock on in memory until a fault strikes. */
export const hotLock: Workload = (world) => {
  const { random } = world;
  const lock = new HotLock(world, random.pick(KINDS));
  const busiest = random.pick(world.replicas);
  for (let left = random.integer(4, 6) * (lock.limit ?? 1); left > 0; left--) {
    const callAgainAndAgain = async (caller: Caller) => {
      for (let calls = random.integer(2, 5); calls > 0; calls--) {
        await caller.tolerate(() => lock.call(caller));
      }
    };
    world.spawn(callAgainAndAgain, left > 1 ? busiest : undefined, random.between(0, 2));
  }
};

class HotLock {
  readonly limit: number | undefined;
  private readonly tokens: Tokens;
  /** Every owner that has entered, with the caller that is inside on its claim now. */
  private readonly owners = new Map<string, Entry | undefined>();
  /** Owners whose lease was taken away, each with the time at which it would have ended. */
  private readonly revoked = new Map<string, number>();
  private entriesUntilStrike: number;

  constructor(
    private readonly world: World,
    private readonly kind: (typeof KINDS)[number],
  ) {
    if (kind === 'limiter') this.limit = world.server.limit = world.random.integer(1, 2);
    this.tokens = new Tokens(world.report);
    this.entriesUntilStrike = world.random.integer(2, 10);
  }

  async call(caller: Caller): Promise<void> {
    const { server, wakeUps, report } = this.world;
    const { replica } = caller;
    const lock =
      this.kind === 'limiter'
        ? replica.locks.getLimiter('x', this.limit!)
        : single(caller, this.kind, 'x').lock;
    // Nothing announces a flush, so waiters sleep until the lease would have ended.
    const freeAt = () => Math.max(server.freeAt('x', replica.id), ...this.revoked.values());
    const stopWatching = wakeUps.watch(caller, ['x'], freeAt);
    let stay: Stay | undefined;
    const work = async (handle: LockHandle) => {
      stopWatching();
      stay = await this.stay(caller, handle);
    };
    try {
      await caller.withWaitOptions((options) => lock.withLock(options, work));
    } catch (error) {
      if (error instanceof LockLostError && this.world.isUndisturbed(replica)) {
        report.fail('renewal', `${caller.name} lost x with no fault to cause it`);
      }
      throw error;
    } finally {
      stopWatching();
    }
    if (!stay?.endedAfterLoss || replica.process.now() >= stay.leaseEndsAt) return;
    if (replica.connection.isClosed || replica.connection.confirmations.inDoubt.has(stay.owner))
      return;
    report.fail('notice of loss', `${caller.name} ran after x was lost, and its call succeeded`);
  }

  private async stay(caller: Caller, handle: LockHandle): Promise<Stay> {
    const { random, occupancy, server } = this.world;
    const { lease } = (handle as Handle).acquisitions[0]!;
    const { owner } = lease.claim;
    const share = this.limit ? { permits: 1, capacity: this.limit } : undefined;
    const entry = { caller, uses: [{ name: 'x', share }], handle };
    if (this.owners.has(owner)) this.checkHandoff(caller, owner);
    this.owners.set(owner, entry);
    // A grant that was revoked on its way here keeps nobody out, and a later token may come first.
    if (!this.revoked.has(owner)) {
      occupancy.enter(entry);
      if (this.kind === 'fenced') this.tokens.check(handle.fencingToken);
    }
    if (--this.entriesUntilStrike === 0) this.strike(caller.replica);
    await caller.replica.process.sleep(random.pick([0, 0, 1, 1, 2, random.integer(3, 8)]));
    occupancy.leave(entry);
    this.owners.set(owner, undefined);
    return { owner, endedAfterLoss: !server.holds(owner, 'x'), leaseEndsAt: lease['trustedUntil'] };
  }

  private checkHandoff({ name, replica }: Caller, owner: string): void {
    const fail = (how: string) => this.world.report.fail('hand-off', `${name} entered ${how}`);
    this.world.report.count(`hand-offs in memory (${this.kind})`);
    const ageMs = replica.process.now() - replica.connection.confirmations.sentAt.get(owner)!;
    if (ageMs > MAX_CONFIRMATION_AGE_MS) fail(`on a confirmation sent ${ageMs.toFixed(2)} ms ago`);
    if (this.owners.get(owner)) fail('on a claim that another caller still uses');
    if (engineOf(replica.locks).settings.handoff === 'confirmed') fail('with no grant of its own');
  }

  private strike({ process, connection }: Replica): void {
    const { world } = this;
    const strike = world.random.pick(STRIKES);
    const ms = world.random.pick([world.random.between(1, 10), world.random.between(10, 700)]);
    world.timeline.at(world.timeline.now + world.random.between(0, 2), () => {
      world.report.log?.(process.name, `is struck by ${strike}`);
      world.isStruck = strike !== 'nothing';
      if (strike === 'a pause') process.pause(ms);
      if (strike === 'a silent link') connection.goSilent(ms);
      if (strike === 'a flush' || strike === 'a forced unlock') this.revoke();
      if (strike === 'a forced unlock') world.server.records.wake('x');
    });
  }

  /** The tokens go on rising, as they do with `fencing: 'clock'`. */
  private revoke(): void {
    const { records } = this.world.server;
    for (const { owner, expiresAt } of records.get('x').holders) {
      const entry = this.owners.get(owner);
      if (entry) this.world.occupancy.leave(entry);
      this.revoked.set(owner, expiresAt - STARTS_AT);
    }
    // Redis announces the next release although it has forgotten who waits.
    records.change('x', { holders: [], turns: [], isWatched: true });
  }
}
