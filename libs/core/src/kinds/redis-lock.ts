import { LockUsageError } from '../model/errors.js';
import type { LockInspection, LockKind } from '../model/inspection.js';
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
    const seen = await this.inspect();
    const { kind, holders } = seen;
    if (holders.length === 0) return false;
    checkOwners(seen);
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
