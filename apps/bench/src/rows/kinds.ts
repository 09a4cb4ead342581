import {
  CRON,
  DECORATOR,
  LOCK_REQUEST,
  LOCKED_HANDLER,
  NO_LOCK,
  NODE_REDISSON,
  REDIS_SEMAPHORE,
  REDISSON,
  SESAMECARE,
} from '../contenders.js';
import { kindRow, type Callers, type KindRow } from './kind-row.js';
import type { Row } from './row.js';

export const ONE: Callers = { callers: 1 };
const DISTINCT: Callers = { callers: 256 };
export const SLOW_DISTINCT: Callers = { ...DISTINCT, slow: true };
const PAIR: Callers = { callers: 2, hot: true };
export const HOT: Callers = { callers: 64, hot: true };

export const COUNTER = 'On one name, the guarded counter was right in every slice.';
export const LIMIT = 'On one name, the limit was kept in every slice.';

const KINDS: readonly KindRow[] = [
  {
    id: 'fair',
    title: 'Fair lock',
    kind: { type: 'fair' },
    method: COUNTER,
    others: [DECORATOR, REDISSON],
    loads: [ONE, DISTINCT, PAIR, HOT],
  },
  {
    id: 'read',
    title: 'Read lock',
    kind: { type: 'read', limit: HOT.callers },
    method: 'On one name, readers were inside together in every slice.',
    others: [DECORATOR, REDISSON],
    loads: [ONE, DISTINCT, HOT],
  },
  {
    id: 'write',
    title: 'Write lock',
    kind: { type: 'write' },
    method: COUNTER,
    others: [DECORATOR, REDISSON],
    loads: [ONE, DISTINCT, HOT],
  },
  {
    id: 'read-write',
    title: 'Nine reads to one write',
    kind: { type: 'write', readsPerWrite: 9 },
    method: `Each caller writes in every tenth call. ${COUNTER} No reader saw it change.`,
    others: [DECORATOR, REDISSON],
    loads: [PAIR, HOT],
  },
  {
    id: 'multi-2',
    title: 'Multi-lock of 2',
    kind: { type: 'multi', size: 2 },
    method: `Callers of one name want the same members. ${COUNTER}`,
    others: [DECORATOR, SESAMECARE, REDISSON],
    loads: [ONE, DISTINCT, HOT],
  },
  {
    id: 'multi-100',
    title: 'Multi-lock of 100',
    kind: { type: 'multi', size: 100 },
    method: `Callers of one name want the same members. ${COUNTER}`,
    others: [DECORATOR, SESAMECARE, REDISSON],
    loads: [ONE, SLOW_DISTINCT, HOT],
    plan: { rounds: 3, sliceMs: 250 },
  },
  {
    id: 'semaphore',
    title: 'Semaphore of 4',
    kind: { type: 'semaphore', limit: 4 },
    method: `A call takes one permit and returns it. redis-semaphore's permits also expire. ${LIMIT}`,
    others: [REDIS_SEMAPHORE, REDISSON],
    loads: [ONE, DISTINCT, HOT],
  },
  {
    id: 'permits',
    title: 'Expiring permits, 4',
    kind: { type: 'permits', limit: 4 },
    method: `A call takes one permit and returns it. ${LIMIT}`,
    others: [REDIS_SEMAPHORE, REDISSON],
    loads: [ONE, DISTINCT, HOT],
  },
  {
    id: 'latch',
    title: 'Latch of 1',
    kind: { type: 'latch', size: 1 },
    method: 'A call sets the latch, starts a waiter and counts down. It could always be set again.',
    others: [REDISSON],
    loads: [ONE, DISTINCT],
  },
  {
    id: 'latch-64',
    title: 'Latch of 64, with 64 waiters',
    kind: { type: 'latch', size: 64 },
    method:
      'A call sets the latch, starts the waiters and counts down 64 times in turn. No waiter passed early.',
    others: [REDISSON],
    loads: [ONE],
  },
  {
    id: 'job',
    title: 'Job tick',
    kind: { type: 'job' },
    method:
      'Each caller has a job, and every tick ran. The service runs ticks that are already due. ' +
      "The decorator's job is fired by `fireOnTick`, which first reads Redis's clock, and gives each tick a millisecond of its own.",
    others: [CRON],
    loads: [ONE, SLOW_DISTINCT],
  },
  {
    id: 'nested',
    title: 'Nested call',
    kind: { type: 'nested' },
    method: `A call takes a lock, and takes it again inside. ${COUNTER}`,
    others: [DECORATOR, NODE_REDISSON, REDISSON],
    loads: [ONE, DISTINCT, HOT],
  },
  {
    id: 'route',
    title: 'HTTP route',
    kind: { type: 'route' },
    method: `A call is a request to Nest on Express, over a loopback connection that is kept alive. Contenders without a decorator lock inside the handler. ${COUNTER}`,
    others: [LOCKED_HANDLER, LOCK_REQUEST, REDIS_SEMAPHORE, NO_LOCK],
    loads: [ONE, SLOW_DISTINCT, HOT],
  },
];

export const KIND_ROWS: readonly Row[] = KINDS.map(kindRow);
