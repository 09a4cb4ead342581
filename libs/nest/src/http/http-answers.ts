import type { LockErrorCode } from '../../../core/src/index.js';

interface HttpAnswer {
  readonly statusCode: number;
  readonly message: string;
}

/** Fixed words, because a lock's name can hold other users' ids. */
export const HTTP_ANSWERS: Readonly<Record<LockErrorCode, HttpAnswer>> = {
  LOCK_BUSY: { statusCode: 409, message: 'The resource is busy. Try again shortly.' },
  LOCK_LOST: { statusCode: 500, message: 'Internal server error' },
  LOCK_UNAVAILABLE: { statusCode: 503, message: 'Service unavailable' },
  LOCK_USAGE: { statusCode: 500, message: 'Internal server error' },
};
