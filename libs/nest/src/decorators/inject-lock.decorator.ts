import { Inject } from '@nestjs/common';
import type { InjectableKind } from '../module/options.js';

/**
 * Injects a lock, semaphore or latch that `LockModule.forFeature` declared. Give `kind` only when
 * the name is declared as more than one kind.
 */
export function InjectLock(
  name: string,
  kind?: InjectableKind,
): PropertyDecorator & ParameterDecorator {
  return Inject(getLockToken(name, kind));
}

/** The token behind `@InjectLock`, for a factory's `inject` and for `overrideProvider`. */
export function getLockToken(name: string, kind?: InjectableKind): string {
  // Nest prints the token when it cannot resolve it, so the token names the remedy.
  return `${kind ?? 'lock'} ${JSON.stringify(name)} of LockModule.forFeature()`;
}
