import type { LockHolder, LockInspection, LockKind } from '../../../core/src/index.js';
import {
  type Attempt,
  type Claim,
  clientOf,
  type LockPrimitive,
  NOT_HELD,
  partyOf,
  type Release,
  RELEASED,
  type WaitMode,
  type Handoff,
} from '../../../core/src/internal.js';
import { MemoryPrimitive } from './primitive.js';
import type { Cell, Lease } from './state.js';

/** Every lock kind, in memory. */
export class MemoryLock extends MemoryPrimitive implements LockPrimitive {
  private readonly kind = this.rules.kind === 'leader' ? 'fenced' : (this.rules.kind as LockKind);
  private readonly isReadWrite = isReadWrite(this.kind);
  readonly enqueue = this.kind === 'fair' ? this.joinQueue : undefined;

  attempt(claim: Claim, mode: WaitMode): Promise<Attempt> {
    return this.run((cell) => {
      this.checkFamily(cell);
      const place = this.placeOf(claim);
      const isHeld = cell.renew(claim, claim.leaseMs, 1);
      const isOpen =
        !cell.isOccupied && (cell.reservedFor ?? clientOf(claim.owner)) === clientOf(claim.owner);
      if (isHeld || (isOpen && this.mayEnter(cell, claim))) {
        cell.queue.delete(place);
        const { fencingToken } = cell.leases.get(claim.owner) ?? cell.grant(claim, this.kind);
        return { granted: true, fencingToken };
      }
      if (mode === 'none') this.leaveQueue(cell, claim);
      else if (this.queues) cell.joinQueue(place);
      return { granted: false, retryInMs: cell.untilChange() };
    });
  }

  release(claim: Claim, _handoff: Handoff, delayMs: number): Promise<Release> {
    return this.run((cell) => {
      const lease = cell.leases.get(claim.owner);
      if (this.enqueue) cell.leaveQueue(claim.owner);
      if (!lease) return NOT_HELD;
      lease.expiresAt = this.state.clock.now() + delayMs;
      lease.isUnattended = true;
      cell.wake();
      return RELEASED;
    });
  }

  lastToken(): Promise<number> {
    return this.run((cell) => cell.lastToken);
  }

  withdraw(claim: Claim): Promise<void> {
    return this.run((cell) => this.leaveQueue(cell, claim));
  }

  inspect(): Promise<LockInspection> {
    return this.run((cell) => {
      const holders = cell.isOccupied
        ? [this.otherReplica()]
        : cell.holders.map((it) => this.holder(it));
      return {
        name: this.name,
        kind: (holders.find(({ kind }) => kind === 'write') ?? holders[0])?.kind ?? this.kind,
        locked: holders.length > 0,
        remainingLeaseMs: Math.max(-2, ...holders.map((holder) => holder.remainingLeaseMs)),
        holders,
        waiters: [...cell.queue.keys()].map(partyOf),
        listeners: cell.listeners.size,
        ...(cell.holders[0]?.kind === 'limiter' && { limit: cell.limit }),
      };
    });
  }

  forceUnlock(): Promise<boolean> {
    return this.run((cell) => {
      this.checkFamily(cell);
      const writes = cell.holders.some(({ kind }) => kind === 'write');
      if (this.isReadWrite && !cell.isOccupied && writes !== (this.kind === 'write')) return false;
      const wasOccupied = cell.isOccupied;
      cell.isOccupied = false;
      cell.wake();
      return cell.end(() => true) || wasOccupied;
    });
  }

  protected check(cell: Cell): void {
    if (cell.count !== undefined) cell.refuse('is in use as a semaphore or a latch');
  }

  protected checkFamily(cell: Cell): void {
    const other = cell.holders.find(({ kind }) => familyOf(kind) !== familyOf(this.kind))?.kind;
    if (other) cell.refuse(`is in use as a ${other === 'limiter' ? other : `${other} lock`}`);
  }

  private get queues(): boolean {
    return this.kind === 'fair' || this.isReadWrite;
  }

  private mayEnter(cell: Cell, claim: Claim): boolean {
    if (this.kind !== 'read') {
      return cell.leases.size === 0 && (!this.queues || cell.isFirst(this.placeOf(claim)));
    }
    const writer = cell.holders.find(({ kind }) => kind === 'write');
    if (writer) return writer.claim.owner === claim.parentOwner;
    const places = [...cell.queue];
    const own = places.findIndex(([place]) => place === this.placeOf(claim));
    const ahead =
      own === -1 ? places.filter(([, at]) => at <= claim.askedAt) : places.slice(0, own);
    return ahead.every(([place]) => place.endsWith(':read'));
  }

  private leaveQueue(cell: Cell, claim: Claim): void {
    if (this.queues) cell.leaveQueue(this.placeOf(claim));
  }

  private placeOf({ owner }: Claim): string {
    return this.isReadWrite ? `${clientOf(owner)}:${this.kind}` : owner;
  }

  private holder({
    claim,
    kind,
    grantedAt,
    expiresAt,
    holdCount,
    fencingToken,
  }: Lease): LockHolder {
    return {
      name: this.name,
      ...partyOf(claim.owner),
      kind: kind as LockKind,
      ...(claim.label && { label: claim.label }),
      ageMs: Math.floor(this.state.clock.now() - grantedAt),
      holdCount,
      remainingLeaseMs: Math.floor(expiresAt - this.state.clock.now()),
      ...(fencingToken && { fencingToken }),
    };
  }

  private otherReplica(): LockHolder {
    const kind = this.isReadWrite ? 'write' : this.kind;
    return { name: this.name, owner: 'LockTester', kind, holdCount: 1, remainingLeaseMs: -1 };
  }
}

function familyOf(kind: string): string {
  return isReadWrite(kind) ? 'readWrite' : kind === 'limiter' ? kind : 'mutex';
}

function isReadWrite(kind: string): boolean {
  return kind === 'read' || kind === 'write';
}
