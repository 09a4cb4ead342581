import { Global, Module } from '@nestjs/common';
import type { DynamicModule } from '@nestjs/common';
import { type LockStore, LockUsageError } from '../../core/src/index.js';
import { MemoryLockStore } from '../../core/src/internal.js';
import { LockService } from '../../nest/src/lock.service.js';
import { LockCoreModule } from '../../nest/src/module/lock-core.module.js';
import type { LockModuleOptions } from '../../nest/src/module/options.js';
import { ServiceMaker } from '../../nest/src/module/service-maker.js';
import { getLockServiceToken, SERVICE_FACTORY } from '../../nest/src/module/tokens.js';
import type { ServiceFactory } from '../../nest/src/module/tokens.js';
import { LockTester } from './lock-tester.js';
import { TestBed } from './test-bed.js';

/**
 * The options of `LockTestingModule.forRoot`, which override the app's own. Those about Redis
 * itself have no effect.
 */
export interface LockTestingOptions extends Partial<Omit<LockModuleOptions, 'name'>> {
  /** Named connections to provide, for a test that does not import their `LockModule.forRoot`. */
  connections?: readonly string[];
  /**
   * Give several apps the same `memoryStore()`, and they act as replicas of one service.
   * @default a store of this app's own
   */
  store?: LockStore;
}

const TESTING_OPTIONS = Symbol('LockTestingOptions');

/**
 * Runs the real decorators and service, but keeps the locks in memory. Import it instead of
 * `LockModule.forRoot()`, or beside an app's root module to override that.
 *
 * @example
 * ```ts
 * import { Test } from '@nestjs/testing';
 * import { LockTester, LockTestingModule } from 'nestjs-rlock/testing';
 *
 * const app = await Test.createTestingModule({ imports: [LockTestingModule] }).compile();
 * app.get(LockTester).occupy(['order', 42]);
 * ```
 */
@Global()
@Module({
  imports: [LockCoreModule],
  providers: [
    { provide: TestBed, useFactory: rootBed, inject: [TESTING_OPTIONS] },
    // `forRoot` replaces this. As an optional dependency, `useMocker` would make one up.
    { provide: TESTING_OPTIONS, useValue: {} },
    {
      provide: SERVICE_FACTORY,
      useFactory: serviceFactory,
      inject: [TestBed, TESTING_OPTIONS],
    },
    {
      provide: LockTester,
      useFactory: (bed: TestBed, locks: LockService) => new LockTester(bed, locks),
      inject: [TestBed, LockService],
    },
  ],
  exports: [SERVICE_FACTORY, LockTester],
})
export class LockTestingModule {
  /**
   * The same module, with options.
   *
   * @throws `LockUsageError` at start-up, for a bad option.
   *
   * @example
   * ```ts
   * import { Test } from '@nestjs/testing';
   * import { LockTestingModule } from 'nestjs-rlock/testing';
   *
   * const locks = LockTestingModule.forRoot({ watchdogTimeout: '3s', connections: ['billing'] });
   * const app = await Test.createTestingModule({ imports: [locks] }).compile();
   * ```
   */
  static forRoot({ connections = [], ...options }: LockTestingOptions = {}): DynamicModule {
    const named = connections.map((name) => ({
      provide: getLockServiceToken(name),
      useFactory: (maker: ServiceMaker) => maker.makeNamed(name, undefined),
      inject: [ServiceMaker],
    }));
    return {
      module: LockTestingModule,
      providers: [{ provide: TESTING_OPTIONS, useFactory: () => options }, ...named],
      exports: named,
    };
  }
}

function rootBed({ store = new MemoryLockStore() }: LockTestingOptions): TestBed {
  if (store instanceof MemoryLockStore) return TestBed.of(store);
  throw new LockUsageError(
    "LockTestingModule's store must be a MemoryLockStore, or a memoryStore()",
  );
}

function serviceFactory(root: TestBed, own: LockTestingOptions): ServiceFactory {
  // A test may end with a lock held, and under fake timers a wait for it would never end.
  // A local hand-off waits for a real timer, and then a test could not step through its calls.
  const forTests = { shutdownTimeout: 0, wakeUp: 'pubsub', handoff: 'confirmed' } as const;
  return (apps, connection) => {
    const bed = connection === undefined ? root : root.ofConnection(connection);
    const options = { ...apps, ...forTests, ...own, redis: undefined, store: bed.memory };
    const service = new LockService(options, bed.openStore);
    bed.clients.add(service);
    return service;
  };
}
