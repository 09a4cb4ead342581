import { type Attempt, type Backlog, type Claim, clientOf } from '../../../core/src/internal.js';
import { type KindRules, MAX_CLOCK_DRIFT, type WaitMode } from '../../../core/src/internal.js';
import { MemoryLock } from './lock.js';
import type { MemoryState } from './state.js';

/** How soon to look again while there is room, but an earlier waiter has not taken it yet. */
const RECHECK_MS = 250;

/** The limiter, in memory. Each client that waits is queued by when its earliest caller arrived. */
export class MemoryLimiter extends MemoryLock {
  constructor(
    state: MemoryState,
    name: string,
    rules: KindRules,
    readonly limit = 1,
  ) {
    super(state, name, rules);
  }

  override attempt(claim: Claim, mode: WaitMode, backlog?: Backlog): Promise<Attempt> {
    return this.run((cell): Attempt => {
      this.checkFamily(cell);
      if (cell.renew(claim, claim.leaseMs, 1)) {
        // The first run may have kept the client's place.
        return mode === 'none' ? { granted: true } : { granted: true, nextRetryInMs: 0 };
      }
      const previous = backlog?.previousOwner;
      if (previous && !cell.leases.has(previous)) return { granted: false, retryInMs: 0 };
      const [place, time] = [clientOf(claim.owner), this.state.clock.now()];
      const arrival = arrivalOf(time, backlog?.waitedMs ?? 0, cell.queue.get(place));
      const hasRoom = (): boolean => !cell.isOccupied && cell.leases.size < this.limit;
      const isNext = [...cell.queue].every(([other, at]) => other === place || at >= arrival);
      if (!hasRoom() || !isNext) {
        if (mode === 'none') cell.leaveQueue(place);
        else cell.queue.set(place, arrival);
        return { granted: false, retryInMs: hasRoom() ? RECHECK_MS : cell.untilChange() };
      }
      cell.grant(claim, 'limiter');
      cell.limit = this.limit;
      cell.leaveQueue(place);
      if (mode === 'none' || backlog?.nextWaitedMs === undefined) return { granted: true };
      cell.queue.set(place, time - backlog.nextWaitedMs);
      return { granted: true, nextRetryInMs: hasRoom() ? 0 : cell.untilChange() };
    });
  }

  override withdraw({ owner }: Claim): Promise<void> {
    return this.run((cell) => cell.leaveQueue(clientOf(owner)));
  }
}

/** On slow clocks, two callers that came together would each find the other earlier, for ever. */
function arrivalOf(time: number, waitedMs: number, recorded = Infinity): number {
  const arrival = time - waitedMs;
  return arrival - recorded <= waitedMs * MAX_CLOCK_DRIFT ? Math.min(arrival, recorded) : arrival;
}
