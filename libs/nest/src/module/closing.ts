import { Inject, Module, type OnApplicationShutdown, type Type } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { LockService } from '../lock.service.js';

/**
 * Closes the locks after every other shutdown hook. Nest orders hooks by a module's distance from
 * the root: Nest 10 shuts the deepest down first, and later versions last. So one of our modules
 * stands at each end, and whichever hears of the shutdown second closes.
 */
export class Closing {
  private endsReached = 0;

  constructor(@Inject(LockService) private readonly locks: LockService) {}

  async reachEnd(): Promise<void> {
    if (++this.endsReached === 2) await this.locks.close();
  }
}

/** The other end from `LockCoreModule`. */
@Module({ providers: [Closing], exports: [Closing] })
export class LockClosingModule implements OnApplicationShutdown {
  constructor(
    @Inject(ModulesContainer) modules: ModulesContainer,
    @Inject(Closing) private readonly closing: Closing,
  ) {
    moveToEnd(modules, LockClosingModule, 'shallowest');
  }

  onApplicationShutdown(): Promise<void> {
    return this.closing.reachEnd();
  }
}

export function moveToEnd(
  modules: ModulesContainer,
  type: Type,
  end: 'deepest' | 'shallowest',
): void {
  for (const module of modules.values()) {
    // Past Number.MAX_VALUE, which is where Nest puts global modules.
    if (module.metatype === type) module.distance = end === 'deepest' ? Infinity : -Infinity;
  }
}
