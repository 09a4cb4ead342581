// What the other libraries of this package may use of the core, beyond its public index.
// None of it is public API. The tags keep it out of the published declarations.

export { LockClient } from './api/lock-client.js';
/** @internal */
export { engineOf, lockOfKind, storedLock } from './api/lock-client.js';
export type { OpenStore } from './api/open-store.js';
export { readAcquireOptions } from './api/acquire-options.js';
export {
  checkKeyName,
  checkName,
  checkOptions,
  readChoice,
  readFlag,
  readLimit,
} from './api/checks.js';
export { MAX_MEMBERS } from './api/lock.js';
export { Election, LEADER_KEY_PREFIX, readElectionOptions } from './api/election.js';
export { readJobOptions } from './api/job.js';
/** @internal */
export { findSchedule, scheduleJob } from './api/schedule-job.js';
export * from './model/job-store.js';
export { encodePart, refuseNamesAsParts, refusePart, reservedBefore } from './model/lock-key.js';
export type { JobSchedule } from './features/jobs/job-schedule.js';
export { isGenerator, isLazyResult } from './model/lazy-results.js';
export type { KeepLock } from './runtime/locker.js';
export type { Handle } from './runtime/leases/handle.js';
export { watchIdle } from './features/idle-generators.js';
export type { ScopeHandle } from './runtime/scopes/lock-scope.js';
export { awaitInScope, currentHandles, markScopeAsStream } from './runtime/scopes/lock-scope.js';
export { describeCycle } from './model/deadlocks.js';
export { LOCK_KINDS, RULES } from './kinds/rules.js';
export type { KindRules } from './model/kind-rules.js';
export { readCount, readDuration } from './model/numbers.js';
export { checkOwners, clientOf, partyOf } from './model/owner.js';
export * from './model/claim.js';
export type * from './model/recorded-waits.js';
export type * from './model/store-queue.js';
export type * from './model/store.js';
export { withoutLapsed } from './kinds/shared/expiry.js';
export type { LockRecord, Outcome } from './kinds/shared/record.js';
export { decodeValue, encodeParts, encodeValue, keyOf, nameOf } from './stores/records/encoding.js';
export { explainingMisuse } from './stores/records/apply-steps.js';
export type { Step } from './stores/records/records.js';
export { MemoryLockStore } from './stores/records/memory-store.js';
export { RecordStore } from './stores/records/record-store.js';
export { StoredRecords } from './stores/records/stored-records.js';
export { Watchers } from './stores/records/watchers.js';
export { ignore, jittered, messageOf, printable, runDetached } from './model/support.js';
export { addressOf, prepareConnection, primariesOf } from './stores/redis/server/connection.js';
export {
  addressOfSlot,
  BARE_HANDSHAKE,
  type Client,
  isCluster,
} from './stores/redis/server/driver/internals.js';
export { isDenied } from './stores/redis/server/errors.js';
export { Link } from './stores/redis/server/link.js';
export { LockKeys } from './stores/redis/server/lock-keys.js';
export { NEARLY_FULL } from './stores/redis/server/primary/data-loss.js';
export { parseInfo, type ServerInfo } from './stores/redis/server/primary/info.js';
export { Probe } from './stores/redis/server/probe.js';
export { RUN_ID_LUA, TIME_LUA } from './stores/redis/server/questions.js';
export { NO_TIME } from './stores/redis/server/script.js';
export { SideConnections } from './stores/redis/server/side-connections.js';
export { type Clock, globalClock, realClock } from './time/clock.js';
