import type { FactoryProvider } from '@nestjs/common';
import { DiscoveryService } from '@nestjs/core';
import { LockUsageError } from '../../../core/src/index.js';
import { LockService } from '../lock.service.js';
import { declaredProviders } from './declared-providers.js';
import type { LockModuleOptions } from './options.js';
import { refuseRequestScope } from './scope-check.js';
import {
  getLockServiceToken,
  MODULE_OPTIONS,
  SERVICE_FACTORY,
  type ServiceFactory,
} from './tokens.js';

/** Makes the services, and remembers the named ones, so that they close with the app. */
export class ServiceMaker {
  readonly named: LockService[] = [];

  static readonly provider: FactoryProvider<ServiceMaker> = {
    provide: ServiceMaker,
    useFactory: (discovery: DiscoveryService, factory?: ServiceFactory) =>
      new ServiceMaker(discovery, factory),
    inject: [DiscoveryService, { token: SERVICE_FACTORY, optional: true }],
  };

  private constructor(
    private readonly discovery: DiscoveryService,
    private readonly factory: ServiceFactory | undefined,
  ) {}

  makeDefault(options: LockModuleOptions | undefined): LockService {
    // A lazy module has no start-up at which `scopeCheck` could refuse it.
    refuseRequestScope(this.discovery, MODULE_OPTIONS);
    const roots = this.count(MODULE_OPTIONS);
    if (this.isReplaced) return this.make(roots > 0 ? options : undefined, undefined);
    if (roots === 1) return this.make(options, undefined);
    throw new LockUsageError(
      roots === 0
        ? 'A named connection needs the default one beside it. Also import LockModule.forRoot() without a name'
        : 'LockModule.forRoot is imported more than once. It is global: keep it in the root module only, and give a second Redis a name',
    );
  }

  makeNamed(name: string, options: LockModuleOptions | undefined): LockService {
    if (this.count(getLockServiceToken(name)) > 1) {
      throw new LockUsageError(`The connection ${JSON.stringify(name)} is declared more than once`);
    }
    const service = this.make(options, name);
    this.named.push(service);
    return service;
  }

  private get isReplaced(): boolean {
    return this.count(SERVICE_FACTORY) > 0;
  }

  private make(options: LockModuleOptions | undefined, name: string | undefined): LockService {
    if (options?.name !== undefined && options.name !== name) {
      throw new LockUsageError(
        "LockModule.forRootAsync needs a connection's name before it has the options. Put name beside useFactory, useClass or useExisting",
      );
    }
    if (this.isReplaced) return this.factory!(options, name);
    if (typeof options === 'object' && options !== null) return new LockService(options);
    throw new LockUsageError(
      `LockModule needs options, such as { redis: 'redis://127.0.0.1:6379' } or { store: memoryStore() }`,
    );
  }

  private count(token: unknown): number {
    return declaredProviders(this.discovery, token).length;
  }
}
