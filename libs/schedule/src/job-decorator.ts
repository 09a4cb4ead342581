import type { CronTime } from 'cron';
import { currentJob, type JobOptions, LockUsageError } from '../../core/src/index.js';
import {
  checkName,
  readDuration,
  readFlag,
  readJobOptions,
  engineOf,
  scheduleJob,
} from '../../core/src/internal.js';
import { withLabel } from '../../nest/src/decorators/checks.js';
import {
  annotate,
  type BackgroundTask,
  type TaskContext,
} from '../../nest/src/discovery/annotations.js';
import { checkBackgroundMethod } from '../../nest/src/discovery/background-method.js';
import { declaredProviders } from '../../nest/src/module/declared-providers.js';
import { checkConnectionName, SERVICE_FACTORY } from '../../nest/src/module/tokens.js';
import { DistributedCronJob } from './distributed-cron-job.js';
import type { DistributedJobOptions } from './options.js';
import { findRegistries, type JobSwitch } from './registry.js';
import type { Ticks } from './ticks.js';

export const JOB_OPTION_NAMES = [
  'name',
  'overlap',
  'attempts',
  'catchUp',
  'timeout',
  'watchdogTimeout',
  'connection',
  'disabled',
  'initialDelay',
] satisfies (keyof DistributedJobOptions)[];

/** What a decorator makes of its arguments. */
interface JobDefinition {
  readonly cronTime: CronTime;
  readonly ticks: Ticks;
  readonly options: DistributedJobOptions;
  readonly switch: JobSwitch;
}

/** A definition whose options are checked. */
interface JobPlan extends Omit<JobDefinition, 'options'> {
  readonly name: string | undefined;
  readonly connection: string | undefined;
  readonly options: JobOptions;
  readonly isDisabled: boolean;
  readonly initialDelayMs: number;
}

/** `define` runs once the method is known, so that its errors can name the method. */
export function jobDecorator(decorator: string, define: () => JobDefinition): MethodDecorator {
  return (target, property, descriptor) => {
    const label = checkBackgroundMethod(decorator, [target, property, descriptor]);
    const plan = withLabel(label, () => planJob(define()));
    annotate(target, property, {
      label,
      connection: plan.connection,
      isJob: true,
      createTask: (context) => registerJob(plan, context),
    });
  };
}

function planJob(definition: JobDefinition): JobPlan {
  const { name, connection, disabled, initialDelay } = definition.options;
  const { overlap, attempts, catchUp, timeout, watchdogTimeout } = definition.options;
  const options = { overlap, attempts, catchUp, timeout, watchdogTimeout };
  readJobOptions(options);
  return {
    ...definition,
    options,
    name: name === undefined ? undefined : checkName(name),
    connection: checkConnectionName(connection, 'connection'),
    isDisabled: readFlag('disabled', disabled, false),
    initialDelayMs: readDuration('initialDelay', initialDelay, { min: 0 }) ?? 0,
  };
}

function registerJob(plan: JobPlan, context: TaskContext): BackgroundTask | undefined {
  const { label, locks, discovery } = context;
  const { name } = plan;
  // Refused only now, since the name to keep comes from the class of the instance.
  if (name === undefined) {
    throw new LockUsageError(
      `a job needs a name, which stays the same when its class is renamed or minified. To share its ticks with replicas that have none, write name: '${label}'`,
    );
  }
  const engine = engineOf(locks);
  // A test may have replaced the service with a double, which can run no job.
  if (!engine) return undefined;

  const registries = findRegistries(discovery, plan.switch);
  const other = registries
    .find((it) => it.registry.doesExist('cron', name))
    ?.registry.getCronJob(name);
  if (other) {
    const owner = other instanceof DistributedCronJob ? other.label : 'another job';
    throw new LockUsageError(`${owner} already has the name "${name}". Give each job its own name`);
  }
  const isUnitTest = declaredProviders(discovery, SERVICE_FACTORY).length > 0;
  if (registries.length === 0 && !plan.isDisabled && !isUnitTest) {
    throw new LockUsageError(
      'the job would never run, because the app does not import ScheduleModule.forRoot(). Import it. ' +
        'To keep this replica from running jobs, give it { cronJobs: false, intervals: false }, or give the job disabled: true',
    );
  }
  // Created even if it will not be started, so that a test can still fire a tick.
  const job = new DistributedCronJob({
    ...plan,
    label,
    name,
    work: () => context.invoke(currentJob()!.signal),
    schedule: (ticks, work) => scheduleJob(locks, name, plan.options, ticks, work),
  });
  const switchedOn = registries.filter(({ isOn }) => isOn);
  if (switchedOn.length === 0) return undefined;
  for (const { registry } of switchedOn) registry.addCronJob(name, job);

  const start = (): void => job.startUnlessStopped();
  return {
    start() {
      if (plan.isDisabled) return;
      if (plan.initialDelayMs === 0) start();
      else engine.deadlines.after(plan.initialDelayMs, start);
    },
  };
}
