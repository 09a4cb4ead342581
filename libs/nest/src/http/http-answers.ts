import type { Logger } from '@nestjs/common';
import type { LockError, LockErrorCode } from '../../../core/src/index.js';
import { LockBadKeyError } from '../keys/lock-bad-key.error.js';

interface HttpAnswer {
  readonly statusCode: number;
  readonly code: LockErrorCode | 'LOCK_BAD_KEY';
  readonly message: string;
}

/** Fixed messages, because a lock's name can contain other users' ids. */
const HTTP_ANSWERS: Readonly<Record<HttpAnswer['code'], Omit<HttpAnswer, 'code'>>> = {
  LOCK_BAD_KEY: { statusCode: 400, message: 'A required value is missing or invalid.' },
  LOCK_BUSY: { statusCode: 409, message: 'The resource is busy. Try again shortly.' },
  LOCK_LOST: { statusCode: 500, message: 'Internal server error' },
  LOCK_UNAVAILABLE: { statusCode: 503, message: 'Service unavailable' },
  LOCK_USAGE: { statusCode: 500, message: 'Internal server error' },
};

/** What a client is told, on every transport. */
export function answerTo(error: LockError): HttpAnswer {
  const code = error instanceof LockBadKeyError ? 'LOCK_BAD_KEY' : error.code;
  const { statusCode, message } = HTTP_ANSWERS[code];
  return { statusCode, code, message };
}

/** Only the server's own faults are errors, or any client could fill the log with them. */
export function logAnswered(error: LockError, logger: Logger): void {
  if (error instanceof LockBadKeyError) logger.debug(error.message);
  else if (error.code !== 'LOCK_BUSY') logger.error(error.message, error.stack);
}

/** A copy with a fixed message. It keeps its class and fields, for the app's own filters. */
export function withoutLockName(error: LockError): LockError {
  const { stack = '' } = error;
  const { code, message } = answerTo(error);
  return Object.create(error, {
    message: { value: message },
    // Apollo sends the stack outside production, and a stack begins with the message.
    stack: { value: stack.replace(error.message, () => message) },
    // GraphQL copies this into its response.
    extensions: { value: { code } },
  }) as LockError;
}
