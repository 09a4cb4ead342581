import { Scope } from '@nestjs/common';
import type { DiscoveryService } from '@nestjs/core';
import { fromEvent, isObservable, lastValueFrom, takeUntil } from 'rxjs';
import { LockUsageError } from '../../../core/src/index.js';
import type { Election } from '../../../core/src/internal.js';
import { withLabel } from '../decorators/checks.js';
import type { ElectionPlan } from '../leaders/election-plan.js';
import type { LockConnections } from '../module/connections.js';
import type { BackgroundTask } from './annotations.js';
import { findMethods, type FoundMethod } from './found-method.js';

/** Starts the jobs and the elections that the app's decorators ask for. The client stops them. */
export class BackgroundTasks {
  private state: 'new' | 'registered' | 'started' = 'new';
  private readonly tasks = new Set<BackgroundTask>();
  private readonly typesWithTasks = new Set<unknown>();
  private readonly elections = new Map<ElectionPlan, Election>();
  /** By a call that came before every provider was known. */
  private readonly startedEarly = new Set<Election>();

  constructor(
    private readonly discovery: DiscoveryService,
    private readonly connections: LockConnections,
  ) {}

  /** Whether start-up is past, and has found no instance of this one's class to run its tasks. */
  isTooLateFor(instance: object): boolean {
    return this.state !== 'new' && !this.typesWithTasks.has(instance.constructor);
  }

  register(methods: readonly FoundMethod[]): void {
    this.state = 'registered';
    for (const method of methods) {
      if (method.annotation.election) this.join(method.annotation.election);
      this.addTaskOf(method);
    }
    this.startedEarly.clear();
  }

  /** A call needs an answer even in a start-up hook, or in a lazy module, which start-up does not see. */
  joinNow(plan: ElectionPlan): Election {
    if (this.state === 'new' && !this.elections.has(plan)) this.joinOthersOf(plan);
    const election = this.join(plan);
    // An app may stop the election in its start-up hooks.
    if (!election.isNew) return election;
    if (this.state === 'new') this.startedEarly.add(election);
    election.start();
    return election;
  }

  start(): void {
    this.state = 'started';
    for (const task of this.tasks) task.start();
    for (const plan of this.elections.keys()) this.joinNow(plan);
  }

  /** A provider's factory can call before `register`, and another method may say `disabled`. */
  private joinOthersOf({ name, connection }: ElectionPlan): void {
    for (const { annotation } of findMethods(this.discovery)) {
      const other = annotation.election;
      if (other?.name === name && other.connection === connection) this.join(other);
    }
  }

  private join(plan: ElectionPlan): Election {
    const joined = this.elections.get(plan);
    if (joined) return joined;
    const locks = this.connections.get(plan.connection, plan.label);
    const election = withLabel(plan.label, () =>
      locks.getLeaderElection(plan.name, plan.options),
    ) as Election;
    this.elections.set(plan, election);
    if (plan.isDisabled && (election.isNew || this.startedEarly.delete(election)))
      void election.stop();
    return election;
  }

  private addTaskOf({ provider, type, property, annotation }: FoundMethod): void {
    if (!annotation.createTask) return;
    const label = `${type.name}.${String(property)}`;
    if (provider.scope === Scope.TRANSIENT || !provider.isDependencyTreeStatic()) {
      throw new LockUsageError(
        `${label} runs in the background, so ${type.name} must be a singleton. It is transient ` +
          'or request-scoped, or it injects a request-scoped provider',
      );
    }
    const instance = provider.instance as Record<typeof property, (...args: unknown[]) => unknown>;
    const locks = this.connections.get(annotation.connection, label);
    const task = withLabel(label, () =>
      annotation.createTask!({
        label,
        locks,
        discovery: this.discovery,
        invoke: async (signal, ...args) => untilEnded(await instance[property]!(...args), signal),
      }),
    );
    this.typesWithTasks.add(type);
    if (task) this.tasks.add(task);
  }
}

/** An Observable does its work only while it is subscribed to, so `signal` unsubscribes. */
function untilEnded(result: unknown, signal: AbortSignal): unknown {
  if (!isObservable(result)) return result;
  if (signal.aborted) return undefined;
  return lastValueFrom(result.pipe(takeUntil(fromEvent(signal, 'abort'))), {
    defaultValue: undefined,
  });
}
