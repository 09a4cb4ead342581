export {
  currentJob,
  currentLock,
  LockBusyError,
  LockDeadlockError,
  LockError,
  lockKey,
  LockLostError,
  LockUnavailableError,
  LockUsageError,
  memoryStore,
} from '../../core/src/index.js';
export type {
  AcquireOptions,
  DeadlockCycle,
  DeadlockWaiter,
  DetachOptions,
  Duration,
  FencedLockHandle,
  Job,
  JobInspection,
  JobOptions,
  JobOutcome,
  JobOverlap,
  JobResult,
  JobRun,
  JobRunner,
  JobSkipReason,
  Leader,
  LeaderElection,
  LeaderElectionOptions,
  LeaderTerm,
  LeaseOptions,
  LockCall,
  LockClient,
  LockClientOptions,
  LockedWork,
  LockErrorCode,
  LockEvent,
  LockHandle,
  LockHolder,
  LockInspection,
  LockKind,
  LockLogger,
  LockName,
  LockObserver,
  LockParty,
  LockStore,
  LockStoreContext,
  LossOptions,
  Numeric,
  PermitCount,
  PermitOptions,
  RCountDownLatch,
  RedisSource,
  RedLockOptions,
  RFencedLock,
  RLimiter,
  RLock,
  RPermitExpirableSemaphore,
  RReadWriteLock,
  RSemaphore,
  SemaphoreOptions,
  StoredRecord,
  WaitOptions,
  WithLockOptions,
} from '../../core/src/index.js';

export { DistributedLockInterceptor } from './aspect/distributed-lock.interceptor.js';
export { DistributedLock } from './decorators/distributed-lock.decorator.js';
export { getLockToken, InjectLock, InjectLockService } from './decorators/inject-lock.decorator.js';
export type { InjectLockOptions } from './decorators/inject-lock.decorator.js';
export { LockRequest } from './decorators/lock-request.decorator.js';
export type {
  DistributedLockOptions,
  LockedRequest,
  LockKey,
  LockKeyPart,
  LockRequestOptions,
} from './decorators/options.js';
export { LockExceptionFilter } from './http/lock-exception.filter.js';
export { LockBadKeyError } from './keys/lock-bad-key.error.js';
export type { LeaderOptions } from './leaders/election-plan.js';
export { LeaderOnly } from './leaders/leader-only.decorator.js';
export { WhileLeader } from './leaders/while-leader.decorator.js';
export { LockService } from './lock.service.js';
export { LockModule } from './module/lock.module.js';
export type {
  InjectableKind,
  LockDeclaration,
  LockModuleAsyncOptions,
  LockModuleOptions,
  LockOptionsFactory,
} from './module/options.js';
export { getLockServiceToken } from './module/tokens.js';
