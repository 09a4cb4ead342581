import { Inject, Optional } from '@nestjs/common';
import type { DiscoveryService } from '@nestjs/core';
import type { WithLockOptions } from '../../../core/src/index.js';
import type { ElectionPlan } from '../leaders/election-plan.js';
import type { LockService } from '../lock.service.js';
import { getLockServiceToken } from '../module/tokens.js';

/** What a decorator records about its method, for the app's start-up to read. */
export interface Annotation {
  /** `Class.method`, with the class that declares the method. */
  readonly label: string;
  readonly connection: string | undefined;
  /** The options of its `@DistributedLock`. */
  readonly lock?: WithLockOptions;
  readonly isJob?: boolean;
  /** The election that this replica must join because of the method. */
  readonly election?: ElectionPlan;
  /** For a method that the library calls, such as a job. Runs once for each instance. */
  readonly createTask?: (context: TaskContext) => BackgroundTask | undefined;
}

export interface TaskContext {
  /** `Class.method`, with the class of the instance. */
  readonly label: string;
  readonly locks: LockService;
  readonly discovery: DiscoveryService;
  /** Calls the method on its instance, and settles when its promise or Observable has ended. */
  readonly invoke: (signal: AbortSignal, ...args: unknown[]) => Promise<unknown>;
}

/** Something to start after the app's bootstrap hooks. */
export interface BackgroundTask {
  start(): void;
}

type Property = string | symbol;

// By prototype and not on the function, so that it survives a decorator that wraps the method.
const annotations = new WeakMap<object, { property: Property; annotation: Annotation }[]>();

export function annotate(prototype: object, property: Property, annotation: Annotation): void {
  annotations.set(prototype, [...(annotations.get(prototype) ?? []), { property, annotation }]);
  if (annotation.connection === undefined) return;
  // Makes Nest create the connection before the instance. It is optional because start-up reports
  // a missing connection with a clearer error than Nest's.
  const dependency = Symbol(`connection of ${annotation.label}`);
  Inject(getLockServiceToken(annotation.connection))(prototype, dependency);
  Optional()(prototype, dependency);
}

/** The annotations of a class and its ancestors. An overridden method loses its annotations. */
export function annotationsOf(prototype: object): { property: Property; annotation: Annotation }[] {
  const parent = Object.getPrototypeOf(prototype) as object | null;
  const inherited = parent ? annotationsOf(parent) : [];
  return [
    ...inherited.filter(({ property }) => !Object.hasOwn(prototype, property)),
    ...(annotations.get(prototype) ?? []),
  ];
}
