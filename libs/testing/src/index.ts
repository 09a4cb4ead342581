export { LockTester } from './lock-tester.js';
export type { Acquisition } from './lock-tester.js';
export { LockTestingModule } from './lock-testing.module.js';
export type { LockTestingOptions } from './lock-testing.module.js';
export { MemoryLockStore } from '../../core/src/internal.js';
export { lockStoreTests } from './store-tests/lock-store-tests.js';
export type { LockStoreTest } from './store-tests/lock-store-tests.js';
