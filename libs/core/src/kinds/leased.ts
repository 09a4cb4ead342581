import { LockUnavailableError } from '../model/errors.js';
import type { Attempt, Claim, Release, Stay, Succession } from '../model/store.js';
import { ignore } from '../model/support.js';
import type { Place } from '../redis/names.js';
import type { Confirmation, Server } from '../redis/server.js';

/**
 * A kind that grants something on one deployment, and what the `replicas` option adds to it.
 *
 * A grant is confirmed by renewing it on a connection that then sends WAIT. The renewal proves that
 * this primary still has the grant, and replicas that have the renewal have all that came before it.
 */
export abstract class Leased {
  readonly name: string;

  constructor(
    protected readonly server: Server,
    readonly place: Place,
  ) {
    this.name = place.name;
  }

  abstract release(claim: Claim, next: Succession, lingerMs: number): Promise<Release>;

  protected abstract acquire(claim: Claim, stay: Stay): Promise<Attempt>;

  /** Must write whenever it answers `true`, or WAIT would have nothing to count. */
  protected abstract touch(
    claim: Claim,
    leaseMs: number,
    holdCount: number,
    confirmation: Confirmation | undefined,
  ): Promise<boolean>;

  attempt(claim: Claim, stay: Stay): Promise<Attempt> {
    const attempt = this.acquire(claim, stay);
    if (!this.server.settings.replicas) return attempt;
    return attempt.then(async (it) => (it.granted && (await this.confirm(claim)), it));
  }

  renew(claim: Claim, leaseMs: number, holdCount: number): Promise<boolean> {
    return this.touch(claim, leaseMs, holdCount, leaseMs > 0 ? 'renewal' : undefined);
  }

  /** Undoes the grant and rejects, unless the replicas have it. */
  async confirm(claim: Claim): Promise<void> {
    try {
      if (await this.touch(claim, claim.leaseMs, 1, 'grant')) return;
      throw new LockUnavailableError(
        `The grant of ${JSON.stringify(this.name)} was gone before the replicas could confirm it`,
      );
    } catch (error) {
      await this.release(claim, 'leaves', 0).catch(ignore);
      throw error;
    }
  }
}
