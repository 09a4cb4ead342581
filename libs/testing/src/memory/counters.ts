import {
  type Attempt,
  type Claim,
  GRANTED,
  type WaitMode,
  type LatchPrimitive,
  NOT_HELD,
  type PermitPrimitive,
  type Release,
  RELEASED,
  type SemaphorePrimitive,
} from '../../../core/src/internal.js';
import { MemoryPrimitive } from './primitive.js';
import type { Cell } from './state.js';

abstract class MemoryCounter extends MemoryPrimitive {
  readonly enqueue = this.rules.admits === 'inOrder' ? this.joinQueue : undefined;

  withdraw({ owner }: Claim): Promise<void> {
    return this.run((cell) => cell.leaveQueue(owner));
  }

  trySet(count: number): Promise<boolean> {
    return this.run((cell) => {
      if (cell.count !== undefined) return false;
      set(cell, count);
      return true;
    });
  }

  add(permits: number): Promise<void> {
    return this.run((cell) => set(cell, (cell.count ?? 0) + permits));
  }

  count(): Promise<number> {
    return this.run((cell) => cell.count ?? 0);
  }

  delete(): Promise<boolean> {
    return this.run((cell) => {
      const existed = cell.count !== undefined;
      cell.deleteCount();
      return existed;
    });
  }

  expire(ms: number): Promise<boolean> {
    return this.run((cell) => {
      if (cell.count === undefined || (ms === Infinity && cell.countExpiresAt === ms)) return false;
      cell.countExpiresAt = this.state.clock.now() + ms;
      return true;
    });
  }

  timeToLive(): Promise<number> {
    return this.run(({ count, countExpiresAt }) => {
      if (count === undefined) return -2;
      return countExpiresAt === Infinity ? -1 : Math.floor(countExpiresAt - this.state.clock.now());
    });
  }

  protected check(cell: Cell): void {
    if (cell.holders.some(({ kind }) => kind !== 'permit')) cell.refuse('is in use as a lock');
  }

  protected take(claim: Claim, mode: WaitMode, record: (cell: Cell) => unknown): Promise<Attempt> {
    return this.run((cell) => {
      if (cell.takers.has(claim.owner) || cell.renew(claim, claim.leaseMs, 1)) return GRANTED;
      const left = (cell.count ?? 0) - claim.permits;
      const isNext = !this.enqueue || cell.isFirst(claim.owner);
      const isGranted = isNext && left >= 0 && !cell.isOccupied;
      if (isGranted || mode === 'none') cell.leaveQueue(claim.owner);
      else if (this.enqueue) cell.joinQueue(claim.owner);
      if (!isGranted) return { granted: false, retryInMs: cell.untilChange() };
      cell.count = left;
      record(cell);
      return GRANTED;
    });
  }
}

export class MemorySemaphore extends MemoryCounter implements SemaphorePrimitive {
  attempt(claim: Claim, mode: WaitMode): Promise<Attempt> {
    return this.take(claim, mode, (cell) => cell.takers.add(claim.owner));
  }

  release({ owner, permits }: Claim): Promise<Release> {
    return this.run((cell) => {
      if (!cell.takers.delete(owner)) return NOT_HELD;
      set(cell, (cell.count ?? 0) + permits);
      return RELEASED;
    });
  }

  drain(): Promise<number> {
    return this.run((cell) => {
      const drained = Math.max(cell.count ?? 0, 0);
      if (drained > 0) cell.count = 0;
      return drained;
    });
  }
}

export class MemoryPermits extends MemoryCounter implements PermitPrimitive {
  attempt(claim: Claim, mode: WaitMode): Promise<Attempt> {
    return this.take(claim, mode, (cell) => cell.grant(claim, 'permit'));
  }

  release(claim: Claim): Promise<Release> {
    return this.run((cell) =>
      cell.end((lease) => lease.claim.owner === claim.owner) ? RELEASED : NOT_HELD,
    );
  }

  acquired(): Promise<number> {
    return this.run(acquiredIn);
  }

  total(): Promise<number> {
    return this.run((cell) => (cell.count ?? 0) + acquiredIn(cell));
  }

  setTotal(permits: number): Promise<void> {
    return this.run((cell) => set(cell, permits - acquiredIn(cell)));
  }
}

export class MemoryLatch extends MemoryCounter implements LatchPrimitive {
  override async trySet(count: number): Promise<boolean> {
    return count === 0 ? (await this.count()) === 0 : super.trySet(count);
  }

  countDown(): Promise<void> {
    return this.run((cell) => set(cell, cell.count && cell.count > 1 ? cell.count - 1 : undefined));
  }

  attempt(): Promise<Attempt> {
    return this.run((cell) => (cell.count ? { granted: false, retryInMs: Infinity } : GRANTED));
  }

  release(): Promise<Release> {
    return Promise.resolve(RELEASED);
  }
}

function acquiredIn(cell: Cell): number {
  return cell.holders.reduce((sum, { claim }) => sum + claim.permits, 0);
}

function set(cell: Cell, count: number | undefined): void {
  cell.count = count;
  cell.wake();
}
