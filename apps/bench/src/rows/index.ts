import * as free from './free-locks.js';
import { handOver } from './hand-over.js';
import { hotKey, sharedHotKey } from './hot-key.js';
import { renewal } from './renewal.js';
import type { Row } from './row.js';
import { manyHolds, manyNames, manyWaiters } from './scale.js';

export const ROWS: readonly Row[] = [
  free.oneCaller,
  free.distinctKeys,
  hotKey,
  sharedHotKey,
  handOver,
  renewal,
  manyHolds,
  manyWaiters,
  manyNames,
  free.staggeredArrivals,
  free.slowLink,
  free.cluster,
  free.decorator,
  free.telemetry,
];
