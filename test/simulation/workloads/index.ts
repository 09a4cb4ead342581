import type { Workload } from '../world/world.js';
import { election, electionInDeploy } from './election.js';
import { expiringPermits } from './expiring-permits.js';
import { fairQueue } from './fair-queue.js';
import { hotLock } from './hot-lock.js';
import { job, jobInDeploy } from './job.js';
import { latch } from './latch.js';
import { limiter } from './limiter.js';
import { locks } from './locks.js';
import { multiLocks } from './multi-locks.js';
import { nesting } from './nesting.js';
import { overruns } from './overruns.js';
import { reentry } from './reentry.js';
import { semaphore } from './semaphore.js';
import { ticket } from './ticket.js';
import { unawaitedCalls } from './unawaited-calls.js';

/** Seeds take these in turn. */
export const WORKLOADS: Record<string, Workload> = {
  locks,
  overruns,
  reentry,
  multiLocks,
  expiringPermits,
  semaphore,
  latch,
  fairQueue,
  nesting,
  hotLock,
  limiter,
  ticket,
  election,
  job,
  unawaitedCalls,
  jobInDeploy,
  electionInDeploy,
};
