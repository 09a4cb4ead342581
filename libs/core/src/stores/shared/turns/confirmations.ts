import { runDetached } from '../../../model/support.js';
import type { Clock } from '../../../time/clock.js';

interface Unconfirmed {
  confirm(): void;
}

/** The claims that have been passed on and await a confirmation. All are sent together. */
export class Confirmations {
  private readonly due = new Set<Unconfirmed>();
  private isTimerSet = false;

  constructor(private readonly clock: Clock) {}

  add(claim: Unconfirmed): void {
    this.due.add(claim);
  }

  sendSoon(): void {
    if (this.isTimerSet) return;
    this.isTimerSet = true;
    runDetached(() => this.clock.soon(this.onTimer));
  }

  sendNow(): void {
    for (const claim of this.due) claim.confirm();
    this.due.clear();
  }

  private readonly onTimer = (): void => {
    this.isTimerSet = false;
    this.sendNow();
  };
}
