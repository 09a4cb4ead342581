import type { LockKind } from '../../../model/inspection.js';
import type { LockPrimitive, Primitives } from '../../../model/store.js';
import { fairPermit, permit } from './expiring-permits/expiring-permits.js';
import { fair } from './fair/fair.js';
import { fenced } from './fenced/fenced.js';
import { job } from './job/job.js';
import { latch } from './latch/latch.js';
import { leader } from './leader/leader.js';
import { limiter } from './limiter/limiter.js';
import { read, write } from './read-write/read-write.js';
import { red, redOnAllNodes } from './red/red.js';
import { reentrant } from './reentrant/reentrant.js';
import { fairSemaphore, semaphore } from './semaphore/semaphore.js';
import type { Kind } from './shared/redis-primitive.js';

/** A row here gives a kind every `RLock` method, the decorators' `kind` and `forFeature`. */
const LOCKS = {
  reentrant,
  fair,
  fenced,
  read,
  write,
  red,
  limiter,
} satisfies Record<string, Kind<LockPrimitive>>;

export const LOCK_KINDS = Object.keys(LOCKS) as readonly LockKind[];

export const KINDS: { readonly [Row in keyof Primitives]: Kind<Primitives[Row]> } = {
  ...LOCKS,
  redOnAllNodes,
  leader,
  job,
  semaphore,
  fairSemaphore,
  permit,
  fairPermit,
  latch,
};
