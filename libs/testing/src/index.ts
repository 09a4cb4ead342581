export { LockTester } from './lock-tester.js';
export type { Acquisition } from './lock-tester.js';
export { LockTestingModule } from './lock-testing.module.js';
export type { LockTestingOptions } from './lock-testing.module.js';
export { MemoryLockStore } from '../../core/src/internal.js';
