import { Inject } from '@nestjs/common';
import { DiscoveryService } from '@nestjs/core';
import { LockUsageError } from '../../../core/src/index.js';
import { LockConnections } from '../module/connections.js';
import { BackgroundTasks } from './background-tasks.js';
import { findMethods, type FoundMethod } from './found-method.js';
import { localScheduleOf } from './local-schedules.js';

/** Finds the app's decorated methods at start-up, and checks what a decorator alone cannot. */
export class MethodExplorer {
  constructor(
    @Inject(DiscoveryService) private readonly discovery: DiscoveryService,
    @Inject(LockConnections) private readonly connections: LockConnections,
    @Inject(BackgroundTasks) private readonly tasks: BackgroundTasks,
  ) {}

  explore(): void {
    const methods = findMethods(this.discovery);
    for (const method of methods) {
      const { connection, label } = method.annotation;
      this.connections.get(connection, label);
      refuseJobOnLeader(method);
      refuseLockAsSchedule(method);
    }
    refuseSecondInstances(methods.filter(({ annotation }) => annotation.createTask));
    this.tasks.register(methods);
  }
}

/** Any replica may claim a tick. A follower would skip the method, and the tick would be lost. */
function refuseJobOnLeader({ annotation, siblings }: FoundMethod): void {
  if (!annotation.isJob || !siblings.some(({ election }) => election)) return;
  throw new LockUsageError(
    `${annotation.label}: a distributed job already runs on one replica, so it cannot also have ` +
      '@LeaderOnly or @WhileLeader. To run it on the leader, use @Cron with @LeaderOnly',
  );
}

/** A replica whose timer fires a little later finds the lock free, and runs the tick again. */
function refuseLockAsSchedule({ type, property, annotation, siblings }: FoundMethod): void {
  const isMeant = siblings.some(
    ({ lock, election }) => election ?? lock?.holdAtLeast !== undefined,
  );
  if (!annotation.lock || isMeant) return;
  const schedule = localScheduleOf(Reflect.get(type.prototype as object, property));
  if (!schedule) return;
  throw new LockUsageError(
    `${annotation.label}: with @${schedule} and @DistributedLock, each replica whose timer fires ` +
      `after the release runs it again. Use @Distributed${schedule} from nestjs-rlock/schedule in ` +
      'place of both. Or give the lock a holdAtLeast that is a little shorter than the period, or ' +
      'holdAtLeast: 0 if every replica may run it',
  );
}

/** Nest makes an instance for each module that lists a provider, and each would run the method. */
function refuseSecondInstances(methods: readonly FoundMethod[]): void {
  const byToken = new Map<unknown, FoundMethod>();
  for (const method of methods) {
    const { provider, type, annotation } = method;
    const first = byToken.get(provider.token) ?? method;
    byToken.set(provider.token, first);
    if (first.provider === provider || first.type !== type) continue;
    throw new LockUsageError(
      `${annotation.label} would run twice at once, because both ${first.provider.host?.name} and ` +
        `${provider.host?.name} list ${type.name} in their providers. List it in one module, export it there, and import that module in the other. ` +
        'If each instance is meant to run it, provide each under a token of its own',
    );
  }
}
