import {
  Global,
  Inject,
  Module,
  type OnApplicationShutdown,
  type OnModuleDestroy,
  type OnModuleInit,
} from '@nestjs/common';
import { ApplicationConfig, ModulesContainer } from '@nestjs/core';
import { LockUsageError } from '../../../core/src/index.js';
import { DistributedLockInterceptor } from '../aspect/distributed-lock.interceptor.js';
import { giveAspect } from '../aspect/wiring.js';
import { hideLockNamesInEventStreams } from '../http/event-streams.js';
import { LockExceptionFilter } from '../http/lock-exception.filter.js';
import { LockService } from '../lock.service.js';
import { Closing, LockClosingModule, moveToEnd } from './closing.js';
import type { LockModuleOptions } from './options.js';
import { MODULE_OPTIONS, ROOT_SERVICE, SERVICE_FACTORY, type ServiceFactory } from './tokens.js';

/** What an app has exactly one of, however many modules import this. */
@Global()
@Module({
  imports: [LockClosingModule],
  providers: [
    {
      provide: LockService,
      useFactory: createService,
      inject: [
        ModulesContainer,
        { token: MODULE_OPTIONS, optional: true },
        { token: SERVICE_FACTORY, optional: true },
      ],
    },
    { provide: ROOT_SERVICE, useExisting: LockService },
    DistributedLockInterceptor,
    LockExceptionFilter,
  ],
  exports: [LockService, ROOT_SERVICE, DistributedLockInterceptor, LockExceptionFilter],
})
export class LockCoreModule implements OnModuleInit, OnModuleDestroy, OnApplicationShutdown {
  constructor(
    @Inject(ModulesContainer) private readonly modules: ModulesContainer,
    @Inject(DistributedLockInterceptor) private readonly aspect: DistributedLockInterceptor,
    @Inject(Closing) private readonly closing: Closing,
    @Inject(LockExceptionFilter) filter: LockExceptionFilter,
    @Inject(ApplicationConfig) config: ApplicationConfig,
  ) {
    moveToEnd(modules, LockCoreModule, 'deepest');
    // Added before any APP_FILTER or useGlobalFilters, so that Nest asks it after all of them.
    config.addGlobalFilter(filter);
    for (const { controllers } of modules.values()) {
      for (const { metatype } of controllers.values()) {
        if (metatype) hideLockNamesInEventStreams(metatype.prototype);
      }
    }
  }

  /** The first hook of the app, so other hooks can call the locked methods of any provider. */
  onModuleInit(): void {
    for (const { providers } of this.modules.values()) {
      for (const provider of providers.values()) {
        if (provider.isNotMetatype) giveAspect(provider.instance, this.aspect);
      }
    }
  }

  onModuleDestroy(): void {
    this.closing.begin();
  }

  onApplicationShutdown(): Promise<void> {
    return this.closing.reachEnd();
  }
}

function createService(
  modules: ModulesContainer,
  options: LockModuleOptions | undefined,
  factory: ServiceFactory | undefined,
): LockService {
  if (factory) return factory(options);
  if ([...modules.values()].filter((module) => module.hasProvider(MODULE_OPTIONS)).length > 1) {
    throw new LockUsageError(
      'LockModule.forRoot is imported more than once. It is global: keep it in the root module only',
    );
  }
  if (typeof options !== 'object' || options === null) {
    throw new LockUsageError(
      `LockModule needs options, such as { redis: 'redis://127.0.0.1:6379' }`,
    );
  }
  return new LockService(options);
}
