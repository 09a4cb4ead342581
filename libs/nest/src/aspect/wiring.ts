import { Inject } from '@nestjs/common';
import type { DiscoveryService } from '@nestjs/core';
import { LockUsageError } from '../../../core/src/index.js';
import { DistributedLockInterceptor } from './distributed-lock.interceptor.js';

// Nest prints the description when it cannot fill the property, so that names the remedy.
const ASPECT = Symbol(
  '@DistributedLock or @LeaderOnly needs LockModule.forRoot() in the root module',
);

interface Wired {
  [ASPECT]?: DistributedLockInterceptor;
}

/** Makes Nest inject the app's interceptor into each instance that it constructs, in any scope. */
export function requestAspect(prototype: object): void {
  if (ASPECT in prototype) return;
  Object.defineProperty(prototype, ASPECT, { value: undefined, writable: true });
  Inject(DistributedLockInterceptor)(prototype, ASPECT);
}

/** For each app that has not finished starting: the function that connects its instances. */
const startingApps = new Set<WeakRef<() => void>>();

/**
 * Does what `requestAspect` does for an app's instances from `useFactory` and `useValue`. Some do
 * not exist yet, and any module's hook may be the first to call one. So until the returned function
 * is called, a call on an instance that is not connected makes this look again.
 */
export function connectInstances(
  discovery: DiscoveryService,
  aspect: DistributedLockInterceptor,
): () => void {
  const connect = (): void => {
    for (const { instance } of discovery.getProviders()) giveAspect(instance, aspect);
  };
  // Weak, since an app that a test compiles may never start.
  const app = new WeakRef(connect);
  startingApps.add(app);
  connect();
  return () => {
    startingApps.delete(app);
    connect();
  };
}

export function aspectOf(instance: unknown, label: string): DistributedLockInterceptor {
  const aspect = connectedAspectOf(instance) ?? connectLate(instance);
  if (aspect) return aspect;
  throw new LockUsageError(
    `${label} did not run, because its instance is not connected to LockModule. Import ` +
      'LockModule.forRoot(), or LockTestingModule in a test, and let Nest construct the class: list ' +
      'it in providers, or use ModuleRef.create. Do not call the method from the constructor. ' +
      'Elsewhere, use LockService.withLock',
  );
}

function connectedAspectOf(instance: unknown): DistributedLockInterceptor | undefined {
  const aspect = (instance as Wired | undefined)?.[ASPECT];
  // A mock from a test's `useMocker` is refused, because it would lock nothing.
  return aspect instanceof DistributedLockInterceptor ? aspect : undefined;
}

function connectLate(instance: unknown): DistributedLockInterceptor | undefined {
  for (const app of startingApps) {
    const connect = app.deref();
    if (connect) connect();
    else startingApps.delete(app);
  }
  return connectedAspectOf(instance);
}

function giveAspect(instance: unknown, aspect: DistributedLockInterceptor): void {
  try {
    if (typeof instance === 'object' && instance !== null && ASPECT in instance) {
      instance[ASPECT] = aspect;
    }
  } catch {
    // A frozen object, or a proxy that refuses to be read. If it has a locked method, that throws.
  }
}
