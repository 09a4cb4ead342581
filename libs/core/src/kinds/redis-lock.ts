import { LockUsageError } from '../model/errors.js';
import type { LockInspection, LockKind } from '../model/inspection.js';
import { isKnownOwner } from '../model/owner.js';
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
    const { kind, holders } = await this.inspect();
    const [holder] = holders;
    if (!holder) return false;
    if (!holders.every(({ owner }) => isKnownOwner(owner))) {
      throw new LockUsageError(`${JSON.stringify(this.name)} holds a hash that is not a lock`);
    }
    if (isReadWrite(kind) !== isReadWrite(this.kind)) {
      throw new LockUsageError(`${JSON.stringify(this.name)} is held as a ${kind} lock`);
    }
    if (isReadWrite(kind) && kind !== this.kind) return false;
    await forceOpen(this.server, this.place, holders);
    return true;
  }
}

function isReadWrite(kind: string): boolean {
  return kind === 'read' || kind === 'write';
}
