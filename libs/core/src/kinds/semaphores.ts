import { createHash } from 'node:crypto';
import type {
  Attempt,
  Claim,
  Listener,
  PermitCounter,
  PermitPrimitive,
  Release,
  SemaphorePrimitive,
} from '../model/store.js';
import type { Confirmation } from '../redis/server.js';
import { Counter } from './counter.js';
import { counters } from './counters.lua.js';
import { Leased } from './leased.js';
import { decodeAttempt, decodeFlag, decodeRelease } from './protocol.js';

abstract class Pool extends Leased implements PermitCounter {
  readonly admits = 'some';
  protected readonly counter = new Counter(this.server, this.place, this.place.semaphoreChannel);

  abstract available(): Promise<number>;

  trySet(permits: number, changeId: string): Promise<boolean> {
    return this.counter.trySet(permits, String(permits), changeId);
  }

  add(permits: number, changeId: string): Promise<void> {
    return this.counter.add(permits, changeId);
  }

  delete(changeId: string): Promise<boolean> {
    return this.counter.delete(changeId, this.place.permitExpiries);
  }

  listen(_claim: Claim, listener: Listener): () => void {
    return this.counter.listen(listener);
  }
}

/** Permits with no owner. Only the receipt of an acquisition ties them to its claim. */
export class Semaphore extends Pool implements SemaphorePrimitive {
  readonly kind = 'semaphore';
  readonly id = `semaphore:${this.name}`;

  available(): Promise<number> {
    return this.counter.read();
  }

  drain(changeId: string): Promise<number> {
    return this.counter.drain(changeId);
  }

  release({ owner, permits }: Claim): Promise<Release> {
    const { counter, place } = this;
    const args = [counter.receiptLife, counter.channel, String(permits)] as const;
    return this.server.run(counters.undoTake, place, counter.keys(owner), args, decodeRelease);
  }

  protected acquire({ owner, permits }: Claim): Promise<Attempt> {
    const { counter, place } = this;
    const args = [counter.receiptLife, String(permits)] as const;
    return this.server.run(counters.take, place, counter.keys(owner), args, decodeAttempt);
  }

  protected touch({ owner }: Claim): Promise<boolean> {
    return this.counter.confirm(this.counter.keys(owner)[1]);
  }
}

/** Permits under a lease: each is a member of a sorted set, scored by its expiry. */
export class ExpiringPermits extends Pool implements PermitPrimitive {
  readonly kind = 'permit';
  readonly id = `permit:${this.name}`;
  private readonly keys = [this.place.key, this.place.permitExpiries] as const;

  async available(): Promise<number> {
    return (await this.tally())[0];
  }

  async acquired(): Promise<number> {
    return (await this.tally())[1];
  }

  release(claim: Claim): Promise<Release> {
    const args = [...permitsOf(claim), this.counter.channel] as const;
    return this.server.run(counters.giveBack, this.place, this.keys, args, decodeRelease);
  }

  protected acquire(claim: Claim): Promise<Attempt> {
    const args = [...permitsOf(claim), String(claim.leaseMs), this.counter.channel] as const;
    return this.server.run(counters.lease, this.place, this.keys, args, decodeAttempt);
  }

  protected touch(
    claim: Claim,
    leaseMs: number,
    _holdCount: number,
    confirmation: Confirmation | undefined,
  ): Promise<boolean> {
    const { place } = this;
    const args = [...permitsOf(claim), String(leaseMs)] as const;
    return this.server.run(
      counters.renew,
      place,
      [place.permitExpiries],
      args,
      decodeFlag,
      confirmation,
    );
  }

  private tally(): Promise<readonly [available: number, acquired: number]> {
    return this.server.run(
      counters.tally,
      this.place,
      this.keys,
      [this.counter.channel],
      (reply) => {
        const [available, acquired] = reply as unknown[];
        return [Number(available), Number(acquired)] as const;
      },
    );
  }
}

function permitsOf({ owner, permits }: Claim): readonly [claimId: string, permits: string] {
  return [createHash('sha256').update(owner).digest('base64url').slice(0, 12), String(permits)];
}
