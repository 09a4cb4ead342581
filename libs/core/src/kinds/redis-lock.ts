import { LockUsageError } from '../model/errors.js';
import type { LockHolder, LockInspection, LockKind } from '../model/inspection.js';
import { checkOwners } from '../model/owner.js';
import type { Place } from '../redis/names.js';
import type { Server } from '../redis/server.js';
import { forceOpen, inspectLock } from './inspection.js';
import { Leased } from './leased.js';

/** What the locks on one deployment share: any of them can be inspected and forced open. */
export abstract class RedisLock<Kind extends LockKind> extends Leased {
  constructor(
    server: Server,
    place: Place,
    readonly kind: Kind,
  ) {
    super(server, place);
  }

  inspect(): Promise<LockInspection> {
    return inspectLock(this.server, this.place, this.kind);
  }

  /** Looks first, and then removes only the hold that it saw, so that a replay spares the next. */
  async forceUnlock(): Promise<boolean> {
    const holders = await this.holdersToForce();
    if (holders.length > 0) await this.force(holders);
    return holders.length > 0;
  }

  /** Refuses a key that is not this kind's to force. */
  async holdersToForce(): Promise<readonly LockHolder[]> {
    const seen = await this.inspect();
    const { kind, holders } = seen;
    checkOwners(seen);
    if (isReadWrite(kind) !== isReadWrite(this.kind)) {
      throw new LockUsageError(`${JSON.stringify(this.name)} is held as a ${kind} lock`);
    }
    return isReadWrite(kind) && kind !== this.kind ? [] : holders;
  }

  force(holders: readonly LockHolder[]): Promise<unknown> {
    return forceOpen(this.server, this.place, holders);
  }
}

function isReadWrite(kind: string): boolean {
  return kind === 'read' || kind === 'write';
}
