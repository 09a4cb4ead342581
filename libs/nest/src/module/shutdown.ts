import { Inject, Module, type OnApplicationBootstrap, type OnModuleDestroy } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { engineOf } from '../../../core/src/internal.js';
import { BackgroundTasks } from '../discovery/background-tasks.js';
import { LockService } from '../lock.service.js';
import { addLastHooks, setModuleDepth } from './hook-order.js';
import { ServiceMaker } from './service-maker.js';

/** Begins the shutdown at the first hook that it gets, and closes the locks after every other hook. */
export class ShutdownCoordinator {
  constructor(
    @Inject(ModulesContainer) modules: ModulesContainer,
    @Inject(LockService) private readonly locks: LockService,
    @Inject(ServiceMaker) private readonly maker: ServiceMaker,
  ) {
    addLastHooks(modules, {
      onModuleDestroy: () => this.begin(),
      onApplicationShutdown: () => this.close(),
    });
  }

  /**
   * Lets the runs of jobs end, hands over leadership, and limits every wait for a lock. A call that
   * waited for ever could block an earlier shutdown hook, and then ours would never run.
   */
  async begin(): Promise<void> {
    // A test may have replaced the service with a double.
    await Promise.all(this.services.map(async (it) => engineOf(it)?.lifecycle.beginShutdown()));
  }

  /** None closes before all are idle, since a holder on one connection may need a lock on another. */
  private async close(): Promise<void> {
    await Promise.all(this.services.map(async (it) => engineOf(it)?.lifecycle.drain()));
    await Promise.all(this.services.map((service) => service.close()));
  }

  private get services(): LockService[] {
    return [this.locks, ...this.maker.named];
  }
}

/** Has no providers, because Nest moves a module forward when a global one injects from it. */
@Module({})
export class LockTasksModule implements OnApplicationBootstrap, OnModuleDestroy {
  constructor(
    @Inject(ModulesContainer) modules: ModulesContainer,
    @Inject(ShutdownCoordinator) private readonly shutdown: ShutdownCoordinator,
    @Inject(BackgroundTasks) private readonly tasks: BackgroundTasks,
  ) {
    setModuleDepth(modules, LockTasksModule, 'shallowest');
  }

  /** The app's last start-up hook, so a job or a leader finds every provider ready. */
  onApplicationBootstrap(): void {
    this.tasks.start();
  }

  /** Runs before the app's own hooks, so a job or a leader ends its work while its providers still work. */
  onModuleDestroy(): Promise<void> {
    return this.shutdown.begin();
  }
}
