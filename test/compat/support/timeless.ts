import type { LockInspection } from 'nestjs-rlock/core';

/** An inspection less what changes from one millisecond to the next. */
export function timeless({ remainingLeaseMs, holders, ...rest }: LockInspection) {
  return {
    ...rest,
    hasLease: remainingLeaseMs > 0,
    holders: holders.map(({ ageMs, remainingLeaseMs, ...holder }) => ({
      ...holder,
      hasAge: ageMs !== undefined,
      hasLease: remainingLeaseMs > 0,
    })),
  };
}
