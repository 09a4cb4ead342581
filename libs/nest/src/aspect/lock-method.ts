import { LockUsageError } from '../../../core/src/index.js';
import { keepOutermost } from '../decorators/outermost.js';
import { type ReturnKind, returnKindOf, withReturnKind } from '../decorators/return-kind.js';
import { type DecoratorArguments, type Method, wrapMethod } from '../decorators/wrap-method.js';
import { annotate } from '../discovery/annotations.js';
import type { Invocation } from './invocation.js';
import { planLock } from './lock-plan.js';
import { type Adapter, MethodInvocation } from './method-invocation.js';
import { runAsGenerator } from './run-as-generator.js';
import { runAsObservable } from './run-as-observable.js';
import { runAsPromise, runAsPromiseOrObservable } from './run-as-promise.js';
import { SplitCalls } from './split-call.js';
import { requestAspect } from './wiring.js';

/** What `@DistributedLock` does to its method. */
export function lockMethod(decorated: DecoratorArguments, keyOrOptions: unknown): void {
  const [prototype, property] = decorated;
  wrapMethod('@DistributedLock', decorated, (method, label) => {
    const plan = planLock(keyOrOptions, label);
    const returnKind = returnKindOf(prototype, property, method);
    const run = runnerFor(returnKind, label);
    requestAspect(prototype);
    annotate(prototype, property, { label, connection: plan.connection, lock: plan.options });

    const wrap = (inner: Method, adapter: () => Adapter | undefined): Method =>
      withReturnKind(returnKind, function locked(...args) {
        return run(new MethodInvocation(plan, adapter(), inner, this, args));
      });
    let split: SplitCalls | undefined;
    const wrapper = wrap(method, () => split?.inner);
    keepOutermost(prototype, property, {
      wrapper,
      wrapAgain(outer) {
        const calls = (split = new SplitCalls(plan));
        return wrap(outer, () => calls.outer);
      },
    });
    return wrapper;
  });
}

export function runnerFor(
  returnKind: ReturnKind,
  label: string,
): (invocation: Invocation) => unknown {
  switch (returnKind) {
    case 'promise':
      return runAsPromise;
    case 'observable':
      return runAsObservable;
    case 'asyncGenerator':
      return runAsGenerator;
    case 'generator':
      throw new LockUsageError(
        `${label}: a synchronous generator cannot wait for a lock. Declare it as "async *"`,
      );
    case 'boolean':
      throw new LockUsageError(
        `${label}: a locked method gives a promise, which is always truthy. Declare it as "async"`,
      );
    default:
      return runAsPromiseOrObservable;
  }
}
