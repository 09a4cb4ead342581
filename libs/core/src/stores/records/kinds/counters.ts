import * as permits from '../../../kinds/expiring-permits.js';
import * as latch from '../../../kinds/latch.js';
import * as semaphore from '../../../kinds/semaphore.js';
import * as counter from '../../../kinds/shared/counter.js';
import { enqueue } from '../../../kinds/shared/fair-queue.js';
import { type PermitRequest, withdraw } from '../../../kinds/shared/permit-queue.js';
import type { LockRecord, Rule } from '../../../kinds/shared/record.js';
import { receiptLifeOf } from '../../../kinds/shared/timing.js';
import { RELEASED } from '../../../model/claim.js';
import type { Attempt, Claim, Release, WaitMode } from '../../../model/claim.js';
import type { LatchPrimitive, PermitPrimitive, SemaphorePrimitive } from '../../../model/store.js';
import { RecordPrimitive, wasReleased } from './primitive.js';

/** Claims on plain permits whose grant has been answered. Their receipts may be gone. */
const granted = new WeakSet<Claim>();

abstract class RecordCounter extends RecordPrimitive {
  protected readonly receiptLifeMs = receiptLifeOf(this.services.settings.commandTimeoutMs);

  count(): Promise<number> {
    return this.query(counter.countOf);
  }

  async trySet(count: number, changeId: string): Promise<boolean> {
    return (await this.change(changeId, counter.trySet, count)) === 1;
  }

  async delete(changeId: string): Promise<boolean> {
    return (await this.change(changeId, counter.remove, undefined)) === 1;
  }

  protected query(answer: (record: LockRecord) => number): Promise<number> {
    return this.run((record) => [record, answer(record)], undefined);
  }

  protected change<Request>(
    id: string,
    rule: Rule<Request, number>,
    request: Request,
  ): Promise<number> {
    return this.run(counter.once<Request>, {
      id,
      receiptLifeMs: this.receiptLifeMs,
      rule,
      request,
    });
  }
}

abstract class RecordPool extends RecordCounter {
  private readonly isFair = this.rules.admits === 'inOrder';
  readonly enqueue = this.isFair ? (claim: Claim) => this.run(enqueue, claim) : undefined;

  withdraw(claim: Claim): Promise<unknown> {
    return this.run(withdraw, { claim, isFair: this.isFair });
  }

  async add(amount: number, changeId: string): Promise<void> {
    await this.change(changeId, counter.add, amount);
  }

  async expire(ms: number, changeId: string): Promise<boolean> {
    return (await this.change(changeId, counter.expire, ms)) === 1;
  }

  timeToLive(): Promise<number> {
    return this.run(counter.timeToLive, undefined);
  }

  protected async take(
    rule: Rule<PermitRequest & { receiptLifeMs: number }, Attempt>,
    claim: Claim,
    mode: WaitMode,
  ): Promise<Attempt> {
    const { isFair, receiptLifeMs } = this;
    const attempt = await this.attemptBy(rule, { claim, mode, isFair, receiptLifeMs });
    if (!attempt.granted && attempt.hasNoCount) this.services.warnOfNoCount(this.name);
    return attempt;
  }
}

export class RecordSemaphore extends RecordPool implements SemaphorePrimitive {
  async attempt(claim: Claim, mode: WaitMode): Promise<Attempt> {
    const attempt = await this.take(semaphore.attempt, claim, mode);
    if (attempt.granted) granted.add(claim);
    return attempt;
  }

  release(claim: Claim): Promise<Release> {
    const request = { claim, wasGranted: granted.has(claim), receiptLifeMs: this.receiptLifeMs };
    return this.run(semaphore.undo, request, wasReleased);
  }

  drain(changeId: string): Promise<number> {
    return this.change(changeId, semaphore.drain, undefined);
  }
}

export class RecordPermits extends RecordPool implements PermitPrimitive {
  attempt(claim: Claim, mode: WaitMode): Promise<Attempt> {
    return this.take(permits.attempt, claim, mode);
  }

  release(claim: Claim): Promise<Release> {
    return this.run(permits.release, claim, wasReleased);
  }

  acquired(): Promise<number> {
    return this.query(permits.acquiredIn);
  }

  total(): Promise<number> {
    return this.query(permits.totalOf);
  }

  async setTotal(total: number, changeId: string): Promise<void> {
    await this.change(changeId, permits.setTotal, total);
  }
}

export class RecordLatch extends RecordCounter implements LatchPrimitive {
  override async trySet(count: number, changeId: string): Promise<boolean> {
    // A latch at 0 is one that is not there.
    return count === 0 ? (await this.count()) === 0 : super.trySet(count, changeId);
  }

  async countDown(changeId: string): Promise<void> {
    await this.change(changeId, latch.countDown, undefined);
  }

  attempt(_claim: Claim, mode: WaitMode): Promise<Attempt> {
    return this.run(latch.attempt, mode);
  }

  async release(): Promise<Release> {
    return RELEASED;
  }
}
