import { UNDONE } from '../../kinds/semaphore.js';
import { lifeOf, withoutLapsed } from '../../kinds/shared/expiry.js';
import { EMPTY_RECORD, type LockRecord } from '../../kinds/shared/record.js';
import { LockUsageError } from '../../model/errors.js';
import type { LockStore, StoredRecord } from '../../model/lock-store.js';
import { realClock } from '../../time/clock.js';
import { type AnyStep, type Applied, applySteps, withoutEarlyHeartbeats } from './apply-steps.js';
import { decodeValue, encodeParts, encodeValue, isSameRecord, keyOf } from './encoding.js';
import { latestAfter, MAX_LEAD_MS, type StoreTime } from './store-time.js';

/** After another process has changed the record, this long passes before a read is skipped again. */
const CONTENDED_MS = 100;

/** A record as the store had it at one moment. */
interface Snapshot {
  readonly record: LockRecord;
  readonly time: number;
  readonly value: string | undefined;
  /** `unknown` after a write whose answer did not give it. */
  readonly version: { readonly value: StoredRecord['version'] } | 'unknown';
}

const ABSENT: Snapshot = {
  record: EMPTY_RECORD,
  time: 0,
  value: undefined,
  version: { value: undefined },
};

/** Steps that have been applied to a snapshot, and are not yet in the store. */
export interface Draft extends Applied {
  readonly base: Snapshot;
  readonly now: number;
  /** What `encodeParts` makes of the record, or nothing if the steps have not changed it. */
  readonly parts: string | undefined;
  /** When `now` was estimated, if it was not read. */
  readonly estimatedAt?: number;
}

/** What this process knows of one record, and the compare-and-set that changes it. */
export class RecordCopy {
  private readonly key: string;
  /** Until the first read it supposes that there is no record, as there is none for a free lock. */
  private latest = ABSENT;
  private contendedUntil = 0;
  /** Receipts of this process's changes that have been answered, and so will not be sent again. */
  private spentReceipts: readonly string[] = [];

  constructor(
    private readonly store: LockStore,
    private readonly storeTime: StoreTime,
    private readonly name: string,
  ) {
    this.key = keyOf(name);
  }

  /** A copy that knows nothing yet, and that late answers to this one cannot change. */
  anew(): RecordCopy {
    this.storeTime.forget();
    return new RecordCopy(this.store, this.storeTime, this.name);
  }

  get isEmpty(): boolean {
    return this.latest.value === undefined;
  }

  /**
   * Saves a read, by supposing that nobody else has changed the record. Only a write can prove that,
   * and an estimated time must not end anyone's lease. So this gives nothing in those cases.
   */
  guess(steps: readonly AnyStep[]): Draft | undefined {
    const [{ latest }, estimatedAt, now] = [this, realClock.now(), this.storeTime.estimate()];
    if (now === undefined || latest.version === 'unknown' || estimatedAt < this.contendedUntil)
      return;
    if (lifeOf(latest.record).first <= now || steps.some((it) => it.needsExactTime)) return;
    const draft = this.draft(steps, now);
    // If the store's clock has jumped, a receipt would lapse at once, and its change be made twice.
    const hasNewReceipt = draft.record.receipts.some((it) => !latest.record.receipts.includes(it));
    return draft.parts === undefined || hasNewReceipt ? undefined : { ...draft, estimatedAt };
  }

  /** Gives the store's time. */
  async read(): Promise<number> {
    const stored = await this.store.read(this.key);
    if (!Number.isFinite(stored.now))
      throw new LockUsageError("The store's read() must give now, a number of milliseconds");
    // Database drivers give null for what is missing.
    const [value, version] = [stored.value ?? undefined, stored.version ?? undefined];
    const { record, time } =
      value === this.latest.value ? this.latest : decodeValue(this.key, value);
    this.latest = { record, time, value, version: { value: version } };
    return stored.now;
  }

  /** Says whether it was written. After a rejection, nobody knows. */
  async write(draft: Draft): Promise<boolean> {
    const { base, record, now, parts = '', wakes, estimatedAt } = draft;
    const value = encodeValue(this.key, this.name, parts, now);
    const keepMs = Math.max(Math.ceil(lifeOf(record).last - now + MAX_LEAD_MS), 0);
    const sentAt = realClock.now();
    this.latest = { ...base, version: 'unknown' };
    const expected = base.version === 'unknown' ? undefined : base.version.value;
    const written = await this.store.write(this.key, expected, value, keepMs, wakes);
    if (!written) this.contendedUntil = realClock.now() + CONTENDED_MS;
    if (!written) return false;

    const hasDetails = written !== true && Number.isFinite(written.now);
    this.latest = {
      record,
      time: now,
      value,
      version: hasDetails ? { value: written.version } : 'unknown',
    };
    if (!hasDetails) return true;
    this.storeTime.note(written.now, sentAt);
    if (estimatedAt === undefined || written.now <= latestAfter(now, realClock.now() - estimatedAt))
      return true;
    // The leases in this write are too short. A repeat, by a time that has been read, mends them.
    this.storeTime.forget();
    throw new Error("The store's clock has jumped");
  }

  /** The callers of a written draft have their answers, so the next write can drop its receipts. */
  onAnswered({ base, record }: Draft): void {
    const former = new Set(base.record.receipts);
    const added = record.receipts.filter((it) => !former.has(it) && !it.id.startsWith(UNDONE));
    this.spentReceipts = added.map(({ id }) => id);
  }

  /** Applies steps to the record as it was last seen. */
  draft(steps: readonly AnyStep[], storeTime: number): Draft {
    const base = this.latest;
    // The last change may have gone by an estimate. A record's time does not go back after that.
    const now =
      base.time > storeTime && base.time <= storeTime + MAX_LEAD_MS ? base.time : storeTime;
    const before = withoutLapsed(base.record, now);
    const { record: after, results, wakes } = applySteps(before, steps, now);
    const changed = withoutEarlyHeartbeats(after, before);
    if (!wakes && isSameRecord(changed, before))
      return { base, now, record: before, results, wakes, parts: undefined };
    const spent = new Set(this.spentReceipts);
    const record = { ...changed, receipts: changed.receipts.filter(({ id }) => !spent.has(id)) };
    return { base, now, record, results, wakes, parts: encodeParts(record) };
  }
}
