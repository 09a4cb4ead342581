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
import { LockError } from '../../../core/src/index.js';
import { HTTP_ANSWERS } from './http-answers.js';

const RETRY_AFTER_SECONDS = '1';

/**
 * Answers a lock's error over HTTP. `LockModule` installs it below all of your own filters, so
 * list it after a catch-all filter if that one should leave lock errors alone.
 */
@Catch(LockError)
export class LockExceptionFilter implements ExceptionFilter<LockError> {
  private readonly logger = new Logger(LockExceptionFilter.name);

  constructor(@Inject(HttpAdapterHost) private readonly adapterHost: HttpAdapterHost) {}

  catch(error: LockError, host: ArgumentsHost): void {
    // When a filter returns nothing, microservices and GraphQL report the error as they would have.
    if (host.getType() !== 'http') return;

    const { code } = error;
    const { statusCode, message } = HTTP_ANSWERS[code];
    // Fastify's reply wraps Node's response, except in middleware. Express's is Node's.
    const reply = host.switchToHttp().getResponse<ServerResponse & { raw?: ServerResponse }>();
    const response = reply.raw ?? reply;
    if (code !== 'LOCK_BUSY') this.logger.error(error.message, error.stack);
    else if (!response.headersSent) response.setHeader('Retry-After', RETRY_AFTER_SECONDS);

    const answer = new HttpException({ statusCode, code, message }, statusCode);
    new BaseExceptionFilter(this.adapterHost.httpAdapter).catch(answer, host);
  }
}
