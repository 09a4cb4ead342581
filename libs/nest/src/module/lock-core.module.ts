import {
  Global,
  Inject,
  Module,
  type OnModuleDestroy,
  type OnModuleInit,
  type Type,
} from '@nestjs/common';
import { DiscoveryModule, DiscoveryService, ModulesContainer } from '@nestjs/core';
import { DistributedLockInterceptor } from '../aspect/distributed-lock.interceptor.js';
import { connectInstances } from '../aspect/wiring.js';
import { BackgroundTasks } from '../discovery/background-tasks.js';
import { MethodExplorer } from '../discovery/method-explorer.js';
import { hideLockNamesInEventStreams } from '../http/event-streams.js';
import { FallbackFilterInstaller } from '../http/filter-order.js';
import { LockExceptionFilter } from '../http/lock-exception.filter.js';
import { answerLockErrorsInMessages } from '../http/message-handlers.js';
import { LockService } from '../lock.service.js';
import { LockConnections } from './connections.js';
import { setModuleDepth } from './hook-order.js';
import { isLazy } from './is-lazy.js';
import type { LockModuleOptions } from './options.js';
import { scopeCheck } from './scope-check.js';
import { ServiceMaker } from './service-maker.js';
import { LockTasksModule, ShutdownCoordinator } from './shutdown.js';
import { MODULE_OPTIONS, ROOT_CONNECTIONS, ROOT_SERVICE } from './tokens.js';

/** The providers that exist once in an app, however many modules import this one. */
@Global()
@Module({
  imports: [DiscoveryModule, LockTasksModule],
  providers: [
    ServiceMaker.provider,
    {
      provide: LockService,
      useFactory: (maker: ServiceMaker, options?: LockModuleOptions) => maker.makeDefault(options),
      inject: [ServiceMaker, { token: MODULE_OPTIONS, optional: true }],
    },
    { provide: ROOT_SERVICE, useExisting: LockService },
    LockConnections,
    { provide: ROOT_CONNECTIONS, useExisting: LockConnections },
    MethodExplorer,
    ShutdownCoordinator,
    {
      provide: BackgroundTasks,
      useFactory: (
        modules: ModulesContainer,
        discovery: DiscoveryService,
        connections: LockConnections,
      ) => {
        const tasks = new BackgroundTasks(discovery, connections);
        // No hook will come to do that.
        if (isLazy(modules, LockCoreModule)) tasks.start();
        return tasks;
      },
      inject: [ModulesContainer, DiscoveryService, LockConnections],
    },
    DistributedLockInterceptor,
    LockExceptionFilter,
    FallbackFilterInstaller,
    scopeCheck(MODULE_OPTIONS),
  ],
  exports: [
    LockService,
    ROOT_SERVICE,
    ServiceMaker,
    ROOT_CONNECTIONS,
    ShutdownCoordinator,
    BackgroundTasks,
    DistributedLockInterceptor,
    LockExceptionFilter,
  ],
})
export class LockCoreModule implements OnModuleInit, OnModuleDestroy {
  private readonly finishConnecting: () => void;

  constructor(
    @Inject(ModulesContainer) modules: ModulesContainer,
    @Inject(DiscoveryService) discovery: DiscoveryService,
    @Inject(DistributedLockInterceptor) aspect: DistributedLockInterceptor,
    @Inject(MethodExplorer) private readonly explorer: MethodExplorer,
    @Inject(ShutdownCoordinator) private readonly shutdown: ShutdownCoordinator,
  ) {
    setModuleDepth(modules, LockCoreModule, 'deepest');
    this.finishConnecting = connectInstances(discovery, aspect);
    // Not in onModuleInit: by then Nest has read the routes' interceptors.
    for (const { metatype } of discovery.getControllers()) {
      if (metatype) hideLockNamesInEventStreams(metatype as Type);
    }
    answerLockErrorsInMessages(discovery);
  }

  onModuleInit(): void {
    this.finishConnecting();
    this.explorer.explore();
  }

  onModuleDestroy(): Promise<void> {
    return this.shutdown.begin();
  }
}
