import { LockUnavailableError, LockUsageError, type LockError } from '../../../model/errors.js';
import { KeyCollisionError } from '../../../model/claim.js';
import { messageOf } from '../../../model/support.js';
import { isEnded, isOutOfRetries } from './driver/failures.js';

/** Starts the message of a script that refuses a key on purpose. */
export const MISUSE = 'RLOCK';
/** The message of a script that has found the app's own fields in a lock's hash. */
export const COLLISION = 'RLOCK collision';

const TRANSIENT =
  /^(MOVED|ASK|TRYAGAIN|CLUSTERDOWN|LOADING|MASTERDOWN) |non local key|cluster is down|being migrated/;

/**
 * Only the text of an ioredis error is ever passed on. The error itself carries the command that
 * failed, and Redis may echo arguments, and either could be a password.
 */
export function safeText(error: unknown): string {
  return messageOf(error).replace(/,? with args beginning with.*/s, '');
}

/** Whether the same command may well work in a moment: a slot is moving, or a failover is on. */
export function isTransient(text: string): boolean {
  return TRANSIENT.test(text) || isDemoted(text) || isOutOfRetries(text) || isEnded(text);
}

/** Whether the server is a replica, as a primary becomes in a failover. */
export function isDemoted(text: string): boolean {
  return /READONLY|read.only replica|with replica instances|^UNBLOCKED.*replica/.test(text);
}

export function isDenied(text: string): boolean {
  return /NOPERM|ACL failure|user executing the script can't/.test(text);
}

export function isUnsupported(text: string): boolean {
  return /(unknown|unsupported) command|command.* not (supported|allowed|available)/i.test(text);
}

export function isUnauthenticated(text: string): boolean {
  return /WRONGPASS|NOAUTH|invalid password/.test(text);
}

/** Explains why Redis refused an operation on `key`. */
export function refusalOf(key: string, reply: string): LockError {
  // Where in the script it failed is of no use to the caller. Valkey leaves out the script's hash.
  const text = reply.replace(/ script: (\w+, )?on @user_script.*/, '');
  const subject = `The Redis key ${JSON.stringify(key)}`;
  if (text.startsWith(COLLISION)) {
    return new KeyCollisionError(
      `your app also keeps a hash under the Redis key ${JSON.stringify(key)}. Its fields are still ` +
        'there, with no expiry. Set the prefix option, so that locks have keys of their own',
    );
  }
  if (text.startsWith(MISUSE)) return new LockUsageError(subject + text.slice(MISUSE.length));
  if (text.includes('WRONGTYPE')) {
    return new LockUsageError(
      `${subject}, or a key derived from it, holds another type of value (WRONGTYPE). Use another name or a prefix.`,
    );
  }
  if (isDenied(text)) return new LockUsageError(`${subject} is closed to this Redis user: ${text}`);
  return new LockUnavailableError(`${subject} could not be used: ${text}`);
}
