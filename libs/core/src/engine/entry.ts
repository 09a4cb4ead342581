import type { LockLostError } from '../model/errors.js';
import { Gate } from './gate.js';
import type { Seat } from './gate.js';
import type { Hold, Tenant } from './hold.js';

export interface EntryOwner {
  onLoss(loss: LockLostError): void;
  onRenewalFailure(error: unknown): void;
}

/** One acquisition of one lock: the first of its hold, or a re-entry. */
export class Entry implements Tenant {
  owner: EntryOwner | undefined;
  isOpen = true;
  private ownGate: Gate | undefined;

  constructor(
    readonly hold: Hold,
    public renewMs: number,
    /** Where it sits, if it was asked for inside another entry. */
    private seat?: Seat,
  ) {
    hold.admit(this);
  }

  /** Where the branches of this entry's scope contend. */
  get gate(): Gate {
    return (this.ownGate ??= new Gate(this.hold.primitive.name, () => this.vacate()));
  }

  /** Rejects if the hold was lost, or if the store did not answer. */
  leave(): Promise<void> {
    const left = this.hold.leave(this);
    this.isOpen = false;
    this.ownGate?.open();
    this.vacate();
    return left;
  }

  onLoss(loss: LockLostError): void {
    this.ownGate?.open();
    this.owner?.onLoss(loss);
  }

  onRenewalFailure(error: unknown): void {
    this.owner?.onRenewalFailure(error);
  }

  /** The seat stays taken until the branches that entered through this one have left too. */
  private vacate(): void {
    if (this.isOpen || this.ownGate?.isEmpty === false) return;
    this.seat?.gate.leave(this.seat.claim);
    this.seat = undefined;
  }
}
