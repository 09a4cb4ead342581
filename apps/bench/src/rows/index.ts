import { besideJava } from './beside-java.js';
import { convoy } from './convoy.js';
import * as free from './free-locks.js';
import { handOver } from './hand-over.js';
import * as hot from './hot-key.js';
import { KIND_ROWS } from './kinds.js';
import { loadTime } from './load-time.js';
import { POSTGRES_KIND_ROWS } from './postgres-kinds.js';
import * as postgres from './postgres.js';
import { renewal } from './renewal.js';
import type { Row } from './row.js';
import * as scale from './scale.js';

/** The rows that run by default. */
export const MAIN_ROWS: readonly Row[] = [
  free.oneCaller,
  free.distinctKeys,
  hot.hotKey,
  hot.sharedHotKey,
  hot.distantHotKey,
  handOver,
  hot.hotFencedLock,
  hot.hotLimiter,
  besideJava,
  free.oneConfirmedCaller,
  free.confirmedDistinctKeys,
  hot.confirmedHotKey,
  free.cluster,
  free.decorator,
  loadTime,
  convoy,
  scale.millionHolds,
  postgres.oneCaller,
  postgres.distinctKeys,
  postgres.hotKey,
  postgres.sharedHotKey,
];

export const FURTHER_POSTGRES_ROWS: readonly Row[] = [
  postgres.slowLink,
  postgres.distantHotKey,
  ...POSTGRES_KIND_ROWS,
];

/** The rows that `--all` adds. */
export const FURTHER_ROWS: readonly Row[] = [
  renewal,
  scale.manyHolds,
  scale.manyWaiters,
  scale.manyNames,
  free.staggeredArrivals,
  free.slowLink,
  free.telemetry,
  ...KIND_ROWS,
  ...FURTHER_POSTGRES_ROWS,
];

export const ROWS: readonly Row[] = [...MAIN_ROWS, ...FURTHER_ROWS];
