// Not public API of Nest: the token of `ScheduleModule`'s options.
//
// An app turns its jobs off with `ScheduleModule.forRoot({ cronJobs: false })`, and a distributed
// job must obey that too. test/schedule checks it.
import type { DiscoveryService } from '@nestjs/core';
import { SchedulerRegistry } from '@nestjs/schedule';
import { declaredProviders } from '../../nest/src/module/declared-providers.js';

/** The option of `ScheduleModule.forRoot` that turns one kind of job on or off. */
export type JobSwitch = 'cronJobs' | 'intervals';

/** One for each import of `ScheduleModule.forRoot()`, with whether that runs jobs of this kind. */
export function findRegistries(
  discovery: DiscoveryService,
  option: JobSwitch,
): { registry: SchedulerRegistry; isOn: boolean }[] {
  const allOptions = declaredProviders(discovery, 'SCHEDULE_MODULE_OPTIONS');
  return declaredProviders(discovery, SchedulerRegistry).map(({ instance, host }) => {
    const provider = allOptions.find((it) => it.host === host);
    const options = provider?.instance as Record<JobSwitch, unknown> | undefined;
    // Versions of `ScheduleModule` before 5 have no options.
    return { registry: instance as SchedulerRegistry, isOn: !options || Boolean(options[option]) };
  });
}
