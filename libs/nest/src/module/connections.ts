import { Inject } from '@nestjs/common';
import { DiscoveryService } from '@nestjs/core';
import { LockUsageError } from '../../../core/src/index.js';
import { engineOf } from '../../../core/src/internal.js';
import type { LockService } from '../lock.service.js';
import { declaredProviders } from './declared-providers.js';
import { getLockServiceToken, ROOT_SERVICE } from './tokens.js';

/** Finds the service that a decorator's `connection` option names. */
export class LockConnections {
  private readonly found = new Map<string, LockService>();

  constructor(
    @Inject(ROOT_SERVICE) private readonly root: LockService,
    @Inject(DiscoveryService) private readonly discovery: DiscoveryService,
  ) {}

  /** Writes to the default connection's logger. A test's double of the service has none. */
  readonly warn = (message: string): void => engineOf(this.root)?.settings.logger.warn(message);

  /** `label` is the method that asks, for the error. */
  get(name: string | undefined, label: string): LockService {
    return name === undefined ? this.root : (this.found.get(name) ?? this.find(name, label));
  }

  // By its token, so that `overrideProvider` reaches the decorators too.
  private find(name: string, label: string): LockService {
    const [provider] = declaredProviders(this.discovery, getLockServiceToken(name));
    if (!provider?.instance) {
      const quoted = JSON.stringify(name);
      throw new LockUsageError(
        `${label}: there is no connection ${quoted}. Import LockModule.forRoot({ name: ${quoted}, redis })`,
      );
    }
    this.found.set(name, provider.instance as LockService);
    return provider.instance as LockService;
  }
}
