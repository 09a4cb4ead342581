import { type DeadlockCycle, describeCycle } from '../../model/deadlocks.js';
import { LockDeadlockError } from '../../model/errors.js';
import type { LockCall } from '../../model/events.js';
import type { Primitive, RecordedWaits } from '../../model/store.js';
import { ignore } from '../../model/support.js';
import { timerOf } from '../../time/deadline-queue.js';
import { onAbort } from '../abort.js';
import type { AcquireRequest } from '../acquirer.js';
import type { Runtime } from '../runtime.js';
import { runOutsideScope } from '../scopes/lock-scope.js';
import { type WaitDetails, WaitGraph } from './wait-graph.js';

/** A call that gets its lock sooner costs no command. */
const RECORD_AFTER_MS = 1000;
const EXCHANGE_MS = 400;
/** A process records its oldest waits. Those in a deadlock never end, so they become the oldest. */
const MAX_WAITS = 200;
const MAX_LOCKS_PER_WAIT = 100;

interface LongWait {
  readonly request: AcquireRequest;
  readonly wanted: readonly Primitive[];
  /** Only if deadlocks are to be broken. */
  readonly controller: AbortController | undefined;
  isReported: boolean;
}

/** Finds scopes, in any process, that each hold a lock and wait for the next one's. */
export class DeadlockDetector {
  private readonly waits = new Map<string, LongWait>();
  /** For each multi-lock call, the member that it last had to wait for. */
  private readonly blockers = new WeakMap<LockCall, Primitive>();
  /** Waits that the store knows of. */
  private recorded: readonly string[] = [];
  private lastReading: RecordedWaits | undefined;
  private state: 'idle' | 'exchanging' | 'sleeping' = 'idle';
  private readonly timer = timerOf(() => void this.exchange(), false);

  constructor(private readonly runtime: Runtime) {}

  /** Runs `acquire` for a call that may wait while its scope holds locks. */
  watch<T>(
    wanted: readonly Primitive[],
    request: AcquireRequest,
    acquire: (request: AcquireRequest) => Promise<T>,
  ): Promise<T> {
    const { settings, deadlines, nextOwner } = this.runtime;
    const { signal, options } = request;
    const mayDeadlock = options.waitMs > RECORD_AFTER_MS && wanted.some(isTracked);
    if (settings.deadlocks === 'off' || !mayDeadlock || signal?.aborted) return acquire(request);

    const controller = settings.deadlocks === 'break' ? new AbortController() : undefined;
    const stop = signal && controller && onAbort(signal, () => controller.abort(signal.reason));
    const id = nextOwner();
    const timer = deadlines.after(RECORD_AFTER_MS, () => {
      this.waits.set(id, { request, wanted, controller, isReported: false });
      if (this.state === 'idle') void this.exchange();
    });
    return acquire(controller ? { ...request, signal: controller.signal } : request).finally(() => {
      deadlines.cancel(timer);
      this.waits.delete(id);
      stop?.();
    });
  }

  onBlocked({ call, scope }: AcquireRequest, member: Primitive): void {
    if (scope) this.blockers.set(call, member);
  }

  /** Every deadlock that is recorded in the store. It takes two readings, a second apart. */
  async findAll(): Promise<DeadlockCycle[]> {
    const { runtime } = this;
    const read = (): Promise<RecordedWaits> =>
      runtime.command(() => runtime.store.exchangeWaits([], []));
    const before = await read();
    if (before.waits.length === 0) return [];
    await new Promise<void>((resolve) => runtime.deadlines.after(RECORD_AFTER_MS, resolve, true));
    const graph = new WaitGraph(before, await read());
    return graph.waits.map((wait) => graph.cycleEndingWith(wait)).filter((cycle) => !!cycle);
  }

  /** Records this process's long waits, and reads everyone's, for as long as it has any. */
  private async exchange(): Promise<void> {
    const { runtime } = this;
    const time = runtime.clock.now();
    const own = [...this.waits].slice(0, MAX_WAITS).map(([id, wait]) => {
      return {
        id,
        waitedMs: time - wait.request.askedAt,
        details: JSON.stringify(this.detailsOf(wait)),
      };
    });
    const ended = this.recorded.filter((id) => !this.waits.has(id));
    this.recorded = own.map(({ id }) => id);
    this.state = 'exchanging';
    // If the store is down, the waiters are told by their own attempts.
    const reading = await runtime
      .command(() => runtime.store.exchangeWaits(own, ended))
      .catch(ignore);
    if (reading && this.lastReading) this.report(new WaitGraph(this.lastReading, reading));
    const goesOn = runtime.takesNewCalls && this.waits.size + this.recorded.length > 0;
    this.lastReading = goesOn && reading ? reading : undefined;
    this.state = goesOn ? 'sleeping' : 'idle';
    if (goesOn) runtime.deadlines.set(this.timer, runtime.clock.now() + EXCHANGE_MS);
  }

  private report(graph: WaitGraph): void {
    const { settings, observers, clock } = this.runtime;
    for (const recorded of graph.waits) {
      const wait = this.waits.get(recorded.id);
      const cycle = wait && !wait.isReported && graph.cycleEndingWith(recorded);
      if (!cycle) continue;
      wait.isReported = true;
      const { call, callerContext, askedAt } = wait.request;
      const remedy = wait.controller
        ? 'The first of them is rejected'
        : 'Take them with one multi-lock';
      callerContext.runInAsyncScope(runOutsideScope, undefined, () => {
        settings.logger.warn(`Deadlock: ${describeCycle(cycle)}. ${remedy}.`);
        observers.emit(call, { type: 'deadlock', cycle });
      });
      const waitedMs = Math.round(clock.now() - askedAt);
      wait.controller?.abort(new LockDeadlockError(call.name, waitedMs, cycle));
    }
  }

  private detailsOf({ request, wanted }: LongWait): WaitDetails {
    const holds: WaitDetails['holds'][number][] = [];
    for (let scope = request.scope; scope; scope = scope.outer) {
      for (const { lease, callId } of scope.handle.isHeld ? scope.handle.acquisitions : []) {
        const isOurs = lease.runtime === this.runtime && isTracked(lease.primitive);
        if (isOurs) holds.push([lease.primitive.id, `${lease.claim.owner}/${callId}`]);
      }
    }
    // Other readers are in the way of a read lock only if it is what this call is waiting for.
    const blocker = wanted.length === 1 ? wanted[0] : this.blockers.get(request.call);
    return {
      label: request.call.label,
      wants: wanted
        .filter((it) => isTracked(it) && (it.rules.access === 'exclusive' || it === blocker))
        .slice(0, MAX_LOCKS_PER_WAIT)
        .map(({ id, rules }) => [id, rules.kind]),
      holds: holds.slice(0, MAX_LOCKS_PER_WAIT),
    };
  }
}

/** A waiter for a permit or a limiter is served by any holder's release, so a cycle proves nothing. */
function isTracked({ rules }: Primitive): boolean {
  return rules.access !== undefined && !rules.hasSeveralHolders;
}
