import type { AsyncResource } from 'node:async_hooks';
import { type DeadlockCycle, describeCycle } from '../../model/deadlocks.js';
import { LockDeadlockError } from '../../model/errors.js';
import { hasSeveralSlots } from '../../model/kind-rules.js';
import type { RecordedWaits, WaitDetails, WaitReport } from '../../model/recorded-waits.js';
import type { Settings } from '../../model/settings.js';
import type { Primitive, Store } from '../../model/store.js';
import { ignore } from '../../model/support.js';
import { childController } from '../../runtime/abort.js';
import type { LeaseServices } from '../../runtime/leases/lease.js';
import type { Lifecycle } from '../../runtime/lifecycle.js';
import type { WaitWatcher } from '../../runtime/locker.js';
import type { Observers } from '../../runtime/observers.js';
import { runInContextOf } from '../../runtime/scopes/async-context.js';
import { isAwaitedFrom, type LockScope, type NestedCall } from '../../runtime/scopes/lock-scope.js';
import { type DeadlineQueue, timerOf } from '../../time/deadline-queue.js';
import { WaitGraph } from './wait-graph.js';

/** A call that gets its lock sooner costs no command. */
const RECORD_AFTER_MS = 1000;
const EXCHANGE_MS = 400;
/** A holder may begin to await a call long after it has made it. */
const MAX_LOOK_MS = 10_000;
/** Keeps one command short. The other waits follow at once, in the next. */
const MAX_LOCKS_PER_EXCHANGE = 1000;

interface Dependencies {
  readonly store: Pick<Store, 'exchangeWaits'>;
  readonly lifecycle: Pick<Lifecycle, 'command' | 'takesNewCalls'>;
  /** Tells this client's leases from another's. */
  readonly leases: LeaseServices;
  readonly deadlines: DeadlineQueue;
  readonly observers: Observers;
  readonly settings: Pick<Settings, 'deadlocks' | 'logger'>;
  readonly nextOwner: () => string;
}

interface LongWait {
  readonly call: NestedCall;
  readonly wanted: readonly Primitive[];
  /** Only if it may be rejected to break a deadlock. */
  readonly controller: AbortController | undefined;
  /** For a wait with no limit: the scopes that have been seen to await it. */
  readonly awaiting: Set<LockScope>;
  /** What the store has been told of it. */
  record: { readonly id: string; readonly details: WaitDetails } | undefined;
  /** `suspect`: it may be the last of a cycle. `clear`: only a later wait can close one with it. */
  state: 'suspect' | 'clear' | 'reported' | 'ended';
}

/**
 * Finds scopes, in any process, that each hold a lock and wait for the next one's.
 *
 * A cycle can only form when a wait is recorded. So each wait is recorded once, and only then is
 * what it waits for followed. After that, a process only tells the store that it is alive.
 */
export class DeadlockDetector implements WaitWatcher {
  private readonly waits = new Set<LongWait>();
  /** For each multi-lock call, by its context: the member that it last had to wait for. */
  private readonly blockers = new WeakMap<AsyncResource, Primitive>();
  /** The name under which the store has this process's waits, and how many it has been given. */
  private registration: { readonly reporter: string; added: number } | undefined;
  /** Records that the store still has. */
  private ended: string[] = [];
  private lastReading: RecordedWaits | undefined;
  private isExchanging = false;
  private readonly timer = timerOf(() => void this.exchange(), false);

  constructor(private readonly dependencies: Dependencies) {}

  /** Runs `acquire` for a call that may wait while its scope holds locks. */
  watch<T>(
    wanted: readonly Primitive[],
    call: NestedCall,
    acquire: (call: NestedCall) => Promise<T>,
  ): Promise<T> {
    const { settings, deadlines } = this.dependencies;
    const { clock } = deadlines;
    const { signal, options } = call;
    const mayDeadlock = options.waitMs > RECORD_AFTER_MS && wanted.some(isTracked);
    if (settings.deadlocks === 'off' || !mayDeadlock || signal?.aborted) return acquire(call);

    const hasNoLimit = options.waitMs === Infinity;
    const mayBreak =
      settings.deadlocks === 'break' || (settings.deadlocks === 'auto' && hasNoLimit);
    const [controller, unlink] = mayBreak ? childController(signal) : [];
    const wait: LongWait = {
      call,
      wanted,
      controller,
      awaiting: new Set(),
      record: undefined,
      state: 'suspect',
    };
    const timer = timerOf(() => {
      if (!hasNoLimit) return this.add(wait);
      deadlines.set(timer, clock.now() + Math.min(clock.now() - call.askedAt, MAX_LOOK_MS));
      void this.findAwaitingScopes(wait).then(() => this.add(wait));
    }, false);
    deadlines.set(timer, clock.now() + RECORD_AFTER_MS);
    return acquire(controller ? { ...call, signal: controller.signal } : call).finally(() => {
      deadlines.cancel(timer);
      this.waits.delete(wait);
      this.forget(wait);
      wait.state = 'ended';
      unlink?.();
    });
  }

  onBlocked({ context }: NestedCall, member: Primitive): void {
    this.blockers.set(context, member);
  }

  /** Every deadlock that is recorded in the store. It takes two readings, a second apart. */
  async findAll(): Promise<DeadlockCycle[]> {
    const { deadlines, nextOwner } = this.dependencies;
    const report = { reporter: nextOwner(), added: [], ended: [], search: 'all' } as const;
    const before = await this.send(report);
    if (before.waits.length === 0) return [];
    await new Promise<void>((resolve) => deadlines.after(RECORD_AFTER_MS, resolve, true));
    const graph = new WaitGraph(await this.send(report), before);
    return graph.waits.map((wait) => graph.cycleEndingWith(wait)).filter((cycle) => !!cycle);
  }

  private add(wait: LongWait): void {
    const { deadlines } = this.dependencies;
    if (wait.state === 'ended' || this.waits.has(wait)) return;
    this.waits.add(wait);
    // At once, so that waits are recorded in the order in which they began.
    if (!this.isExchanging) deadlines.set(this.timer, this.now());
  }

  private async findAwaitingScopes({ call, awaiting }: LongWait): Promise<void> {
    for (let scope: LockScope | undefined = call.scope; scope; scope = scope.outer) {
      if (awaiting.has(scope)) continue;
      // If this scope is not waiting for the call, the scopes around it are not either.
      if (!(await isAwaitedFrom(scope, call))) return;
      awaiting.add(scope);
    }
  }

  /** Reports to the store for as long as this process has long waits. */
  private async exchange(): Promise<void> {
    const { lifecycle, deadlines } = this.dependencies;
    this.isExchanging = true;
    const report = this.nextReport();
    const recorded = [...this.waits].filter(({ record }) => record).length;
    // If the store is down, the waiters are told by their own attempts.
    const reading = await this.send(report).catch(ignore);
    this.isExchanging = false;
    const isInStep = reading?.ownCount === recorded;
    if (isInStep) this.lookForCycles(reading);
    else this.startAgain();
    if (this.waits.size + (lifecycle.takesNewCalls ? this.ended.length : 0) === 0) return;
    const hasMore = isInStep && [...this.waits].some(({ record }) => !record);
    deadlines.set(this.timer, this.now() + (hasMore ? 0 : EXCHANGE_MS));
  }

  private send(report: WaitReport): Promise<RecordedWaits> {
    const { lifecycle, store } = this.dependencies;
    return lifecycle.command(() => store.exchangeWaits(report));
  }

  private now(): number {
    return this.dependencies.deadlines.clock.now();
  }

  private nextReport(): WaitReport {
    const { nextOwner } = this.dependencies;
    const registration = (this.registration ??= { reporter: nextOwner(), added: 0 });
    const added: WaitReport['added'][number][] = [];
    const search: string[] = [];
    let locks = 0;
    for (const wait of this.waits) {
      const details =
        wait.record || locks < MAX_LOCKS_PER_EXCHANGE ? this.detailsOf(wait) : undefined;
      if (details && wait.record && !areAlike(details, wait.record.details)) {
        // A cycle that has only been reported may now have to be broken.
        if (countEndless(details) > countEndless(wait.record.details)) wait.state = 'suspect';
        this.forget(wait);
      }
      if (details && !wait.record) {
        const id = `${registration.reporter}.${++registration.added}`;
        wait.record = { id, details };
        added.push({ id, waitedMs: this.now() - wait.call.askedAt, details });
        locks += details.wants.length + details.holds.length;
      }
      if (wait.record && wait.state === 'suspect') search.push(wait.record.id);
    }
    return { reporter: registration.reporter, added, ended: this.ended.splice(0), search };
  }

  private forget(wait: LongWait): void {
    if (wait.record) this.ended.push(wait.record.id);
    wait.record = undefined;
    if (wait.state === 'clear') wait.state = 'suspect';
  }

  /** The store has lost records, or may have missed a report. What it still has will lapse. */
  private startAgain(): void {
    for (const wait of this.waits) this.forget(wait);
    this.ended = [];
    this.registration = this.lastReading = undefined;
  }

  private lookForCycles(reading: RecordedWaits): void {
    const possible = new WaitGraph(reading);
    const proven = this.lastReading && new WaitGraph(reading, this.lastReading);
    const byId = new Map(reading.waits.map((it) => [it.id, it]));
    const provenWaits = new Set(proven?.waits);
    for (const wait of this.waits) {
      const recorded = wait.state === 'suspect' && wait.record && byId.get(wait.record.id);
      if (!recorded) continue;
      const graph = provenWaits.has(recorded) ? proven : undefined;
      const endless = graph?.cycleEndingWith(recorded, 'endless');
      const cycle = endless ?? graph?.cycleEndingWith(recorded);
      if (cycle) this.report(wait, cycle, endless !== undefined);
      else if (!possible.cycleEndingWith(recorded)) wait.state = 'clear';
    }
    this.lastReading = reading;
  }

  private report(wait: LongWait, cycle: DeadlockCycle, isEndless: boolean): void {
    const { settings, observers } = this.dependencies;
    const { call } = wait;
    wait.state = 'reported';
    const controller = isEndless || settings.deadlocks === 'break' ? wait.controller : undefined;
    const remedy = controller ? 'The first of them is rejected' : 'Take them with one multi-lock';
    runInContextOf(call, () => {
      settings.logger.warn(`Deadlock: ${describeCycle(cycle)}. ${remedy}.`);
      observers.emit(call, { type: 'deadlock', cycle });
    });
    const waitedMs = Math.round(this.now() - call.askedAt);
    controller?.abort(new LockDeadlockError(call.name, waitedMs, cycle));
  }

  private detailsOf({ call, wanted, awaiting }: LongWait): WaitDetails {
    const holds: WaitDetails['holds'][number][] = [];
    for (let scope: LockScope | undefined = call.scope; scope; scope = scope.outer) {
      for (const { lease, call: holder, renewMs } of scope.handle.isHeld
        ? scope.handle.acquisitions
        : []) {
        const isOurs = lease.services === this.dependencies.leases && isTracked(lease.primitive);
        const hold = [lease.primitive.id, `${lease.claim.owner}/${holder.id}`] as const;
        if (isOurs) holds.push(renewMs > 0 && awaiting.has(scope) ? [...hold, true] : hold);
      }
    }
    // Other readers are in the way of a read lock only if it is what this call is waiting for.
    const blocker = wanted.length === 1 ? wanted[0] : this.blockers.get(call.context);
    return {
      label: call.label,
      wants: wanted
        .filter((it) => isTracked(it) && (it.rules.access === 'exclusive' || it === blocker))
        .map(({ id, rules }) => [id, rules.kind]),
      holds,
    };
  }
}

/** While a call waits, its scope can only give locks up, or begin to await it. */
function areAlike(a: WaitDetails, b: WaitDetails): boolean {
  if (countEndless(a) !== countEndless(b)) return false;
  if (a.holds.length !== b.holds.length || a.wants.length !== b.wants.length) return false;
  return a.wants.every(([lockId], position) => lockId === b.wants[position]![0]);
}

function countEndless({ holds }: WaitDetails): number {
  return holds.filter(([, , isEndless]) => isEndless).length;
}

/** A waiter for a permit or a limiter is served by any holder's release, so a cycle proves nothing. */
function isTracked({ rules }: Primitive): boolean {
  return rules.access !== undefined && !hasSeveralSlots(rules);
}
