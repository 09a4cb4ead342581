export { createLockClient } from './api/lock-client.js';
export type { LockClient } from './api/lock-client.js';
export { lockKey } from './model/lock-key.js';
export type { LockKeyPart, LockName } from './model/lock-key.js';
export { memoryStore } from './stores/records/memory-store.js';
export { currentJob } from './features/jobs/current-job.js';
export { currentLock } from './runtime/scopes/lock-scope.js';
export {
  LockBusyError,
  LockDeadlockError,
  LockError,
  LockLostError,
  LockUnavailableError,
  LockUsageError,
} from './model/errors.js';
export type { DeadlockCycle, DeadlockWaiter } from './model/deadlocks.js';
export type {
  Leader,
  LeaderElection,
  LeaderElectionOptions,
  LeaderTerm,
} from './model/elections.js';
export type { LockErrorCode } from './model/errors.js';
export type { LockCall, LockEvent, LockObserver } from './model/events.js';
export type { FencedLockHandle, LockedWork, LockHandle } from './model/handle.js';
export type { LockHolder, LockInspection, LockKind, LockParty } from './model/inspection.js';
export type {
  Job,
  JobInspection,
  JobOptions,
  JobOutcome,
  JobOverlap,
  JobResult,
  JobRun,
  JobRunner,
  JobSkipReason,
} from './model/jobs.js';
export type { LockStore, LockStoreContext, StoredRecord } from './model/lock-store.js';
export type { LockLogger } from './model/logger.js';
export type {
  RCountDownLatch,
  RFencedLock,
  RLimiter,
  RLock,
  RPermitExpirableSemaphore,
  RReadWriteLock,
  RSemaphore,
} from './model/locks.js';
export type {
  AcquireOptions,
  DetachOptions,
  Duration,
  LeaseOptions,
  LockClientOptions,
  LossOptions,
  Numeric,
  PermitCount,
  PermitOptions,
  RedisSource,
  RedLockOptions,
  SemaphoreOptions,
  WaitOptions,
  WithLockOptions,
} from './model/options.js';
