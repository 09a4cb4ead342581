import { types } from 'node:util';
import { Inject } from '@nestjs/common';
import { LockUsageError } from '../../../core/src/index.js';
import { DistributedLockInterceptor } from '../aspect/distributed-lock.interceptor.js';
import { checkMethod, type DecoratorArguments } from '../decorators/wrap-method.js';

/**
 * For a method that the library calls, such as a job. It reports each way in which the method could
 * silently never run, and gives the method's label.
 */
export function checkBackgroundMethod(decorator: string, decorated: DecoratorArguments): string {
  const label = checkMethod(decorator, decorated);
  const [prototype, , descriptor] = decorated;
  if (types.isGeneratorFunction(descriptor!.value)) {
    throw new LockUsageError(
      `${label}: ${decorator} does not iterate a generator. Use an async method or an Observable`,
    );
  }

  // Nest prints the description when it cannot fill the property, so that names the remedy.
  const dependency = Symbol(`${decorator} needs LockModule.forRoot() in the root module`);
  Inject(DistributedLockInterceptor)(prototype, dependency);
  // Nest sets the property on each new instance. Nothing else reveals one created after start-up.
  Object.defineProperty(prototype, dependency, {
    set(this: object, aspect: unknown) {
      if (!(aspect instanceof DistributedLockInterceptor) || !aspect.tasks.isTooLateFor(this))
        return;
      throw new LockUsageError(
        `${label} would never run, because its instance is created after start-up, as in a lazy ` +
          'module. Provide its class, and LockModule.forRoot(), in modules that the app imports',
      );
    },
  });
  return label;
}
