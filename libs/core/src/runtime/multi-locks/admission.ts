import type { Primitive } from '../../model/store.js';

/** Whether the other multi-lock calls of its process let a call go on. */
export class Admission {
  isAdmitted = false;
  private listener: (() => void) | undefined;

  /** Calls `listener` when it is admitted. Gives the way to take that back. */
  listen(listener: () => void): () => void {
    this.listener = listener;
    return () => (this.listener = undefined);
  }

  protected admit(): void {
    this.isAdmitted = true;
    this.listener?.();
  }
}

/** Calls are in each other's way only on a lock that has one holder. */
export function contendedIdsOf(members: readonly Primitive[]): string[] {
  return members.filter(({ rules }) => rules.admits === 'one').map(({ id }) => id);
}
