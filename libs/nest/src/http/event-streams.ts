import type { NestInterceptor } from '@nestjs/common';
import { INTERCEPTORS_METADATA, SSE_METADATA } from '@nestjs/common/constants.js';
import { MetadataScanner } from '@nestjs/core';
import { catchError } from 'rxjs';
import { LockError } from '../../../core/src/index.js';
import { HTTP_ANSWERS } from './http-answers.js';

const hideLockName: NestInterceptor = {
  intercept: (_context, next) =>
    next.handle().pipe(
      catchError((error: unknown) => {
        if (!(error instanceof LockError)) throw error;
        // Still the same class with the same fields, for a filter that gets to see it.
        throw Object.create(error, { message: { value: HTTP_ANSWERS[error.code].message } });
      }),
    ),
};

export function isEventStream(handler: object): boolean {
  return Reflect.getMetadata(SSE_METADATA, handler) === true;
}

/** Older versions of Nest write an error's message into an `@Sse` response, and ask no filter. */
export function hideLockNamesInEventStreams(controller: Record<string, object>): void {
  for (const name of new MetadataScanner().getAllMethodNames(controller)) {
    const handler = controller[name]!;
    const interceptors = (Reflect.getMetadata(INTERCEPTORS_METADATA, handler) ?? []) as unknown[];
    if (isEventStream(handler) && !interceptors.includes(hideLockName)) {
      Reflect.defineMetadata(INTERCEPTORS_METADATA, [hideLockName, ...interceptors], handler);
    }
  }
}
