// The count of a semaphore or a latch. A count cannot show whether a change has been applied, so
// each change leaves a receipt. Answers are numbers, with 1 for yes.

import { MAX_NUMBER } from '../../model/numbers.js';
import { checkShape } from './holders.js';
import { isAwaited, type LockRecord, Misuse, type Outcome, type Rule } from './record.js';

export interface Change<Request> {
  readonly id: string;
  readonly receiptLifeMs: number;
  readonly rule: Rule<Request, number>;
  readonly request: Request;
}

/** Applies a change once, however often it is asked for while its receipt lasts. */
export function once<Request>(
  record: LockRecord,
  change: Change<Request>,
  now: number,
): Outcome<number> {
  const { id, receiptLifeMs, rule, request } = change;
  const receipt = record.receipts.find((it) => it.id === id);
  if (receipt) return [record, receipt.answer];
  const [changed, answer, wakes] = rule(record, request, now);
  return [withReceipt(changed, id, answer, now + receiptLifeMs), answer, wakes];
}

export function withReceipt(
  record: LockRecord,
  id: string,
  answer: number,
  expiresAt: number,
): LockRecord {
  const others = record.receipts.filter((it) => it.id !== id);
  return { ...record, receipts: [...others, { id, answer, expiresAt }] };
}

/** 0 if there is none. */
export function countOf(record: LockRecord): number {
  checkShape(record, 'a semaphore or a latch');
  return record.count?.value ?? 0;
}

export function trySet(record: LockRecord, value: number): Outcome<number> {
  countOf(record);
  return record.count ? [record, 0] : [{ ...record, count: { value } }, 1, isAwaited(record)];
}

export function add(record: LockRecord, amount: number): Outcome<number> {
  const value = countOf(record) + amount;
  if (Math.abs(value) > MAX_NUMBER) throw new Misuse(`would have a count beyond ${MAX_NUMBER}`);
  const wakes = value > 0 && amount > 0 && isAwaited(record);
  return [{ ...record, count: { ...record.count, value } }, value, wakes];
}

/** Removes the count, with the permits that have been taken from it. */
export function remove(record: LockRecord): Outcome<number> {
  countOf(record);
  if (!record.count) return [record, 0];
  return [{ ...record, count: undefined, holders: [], isWatched: undefined }, 1, isAwaited(record)];
}

/** `Infinity` takes its lifetime away. */
export function expire(record: LockRecord, ms: number, now: number): Outcome<number> {
  const value = countOf(record);
  if (!record.count || (ms === Infinity && record.count.expiresAt === undefined))
    return [record, 0];
  return [{ ...record, count: ms === Infinity ? { value } : { value, expiresAt: now + ms } }, 1];
}

/** -2 if there is no count, and -1 if it has no lifetime. */
export function timeToLive(record: LockRecord, _request: unknown, now: number): Outcome<number> {
  countOf(record);
  if (!record.count) return [record, -2];
  const { expiresAt } = record.count;
  return [record, expiresAt === undefined ? -1 : Math.floor(expiresAt - now)];
}
