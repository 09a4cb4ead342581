import { LockUsageError } from '../../../core/src/index.js';

/**
 * A handler's key needs a value from the client, and that value is missing, empty, too long or not
 * text. The handler did not run. Over HTTP it is answered with 400 and the code `LOCK_BAD_KEY`.
 */
export class LockBadKeyError extends LockUsageError {
  constructor(message: string) {
    super(message);
    // Not a field: the type of a `LockUsageError`'s name is that one word.
    Object.assign(this, { name: 'LockBadKeyError' });
  }
}
