import type { ServerResponse } from 'node:http';
import {
  type ArgumentsHost,
  Catch,
  type ExceptionFilter,
  HttpException,
  Inject,
  Logger,
} from '@nestjs/common';
import { BaseExceptionFilter, HttpAdapterHost } from '@nestjs/core';
import type { Observable } from 'rxjs';
import { LockError } from '../../../core/src/index.js';
import { answerTo, logAnswered, withoutLockName } from './http-answers.js';
import { messageFilter } from './message.filter.js';

const RETRY_AFTER_SECONDS = '1';

/**
 * Answers a lock error with a code and without the lock's name: over HTTP and GraphQL, and from a
 * microservice or a gateway. A busy lock is 409, a bad value from the client in a key is 400, an
 * unavailable Redis is 503, and any other lock error is 500.
 *
 * `LockModule` installs it with a lower priority than your own filters. If you have a catch-all
 * filter that should leave lock errors alone, register this one after it.
 *
 * @example
 * ```ts
 * import { APP_FILTER } from '@nestjs/core';
 * import { LockExceptionFilter } from 'nestjs-rlock';
 *
 * // In `providers`, after your catch-all filter.
 * export const provider = { provide: APP_FILTER, useExisting: LockExceptionFilter };
 * ```
 */
@Catch(LockError)
export class LockExceptionFilter implements ExceptionFilter<LockError> {
  private readonly logger = new Logger(LockExceptionFilter.name);

  constructor(@Inject(HttpAdapterHost) private readonly adapterHost: HttpAdapterHost) {}

  /** Sends the answer, and logs an error that is the server's fault. Nest calls this. */
  catch(error: LockError, host: ArgumentsHost): Observable<never> | undefined {
    const transport = host.getType<string>();
    if (transport === 'rpc' || transport === 'ws') return messageFilter.catch(error, host);
    // When a filter returns nothing, Nest reports the error as it would have.
    if (transport !== 'http' && transport !== 'graphql') return undefined;

    logAnswered(error, this.logger);
    if (transport === 'graphql') throw withoutLockName(error);

    const { statusCode, code, message } = answerTo(error);
    // Fastify's reply wraps Node's response, except in middleware. Express's is Node's.
    const reply = host.switchToHttp().getResponse<ServerResponse & { raw?: ServerResponse }>();
    const response = reply.raw ?? reply;
    if (code === 'LOCK_BUSY' && !response.headersSent)
      response.setHeader('Retry-After', RETRY_AFTER_SECONDS);

    const answer = new HttpException({ statusCode, code, message }, statusCode);
    new BaseExceptionFilter(this.adapterHost.httpAdapter).catch(answer, host);
    return undefined;
  }
}
