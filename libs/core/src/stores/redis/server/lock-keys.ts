import slotOf from 'cluster-key-slot';
import { LockUsageError } from '../../../model/errors.js';

/** Where one lock lives in Redis. The derived names are Redisson's, except for `own`. */
export class LockKeys {
  readonly main: string;
  /** 0 outside a cluster. */
  readonly slot: number;

  constructor(
    private readonly prefix: string,
    name: string,
    private readonly cluster: boolean,
  ) {
    this.main = prefix + name;
    this.slot = cluster ? slotOf(this.main) : 0;
    if (cluster && /[{}]/.test(this.main) && !/^[^{]*\{[^}]+\}/.test(this.main)) {
      throw new LockUsageError(
        `On a cluster the braces in ${JSON.stringify(this.main)} must form a hash tag, such as {tag}, ` +
          'or its keys would be in different slots',
      );
    }
  }

  /** What derived names contain, so that they share the key's slot. */
  get tagged(): string {
    return this.main.includes('{') ? this.main : `{${this.main}}`;
  }

  get lockChannel(): string {
    return `redisson_lock__channel:${this.tagged}`;
  }

  get tokenCounter(): string {
    return `redisson_lock_token:${this.tagged}`;
  }

  get fairQueue(): string {
    return `redisson_lock_queue:${this.tagged}`;
  }

  get fairDeadlines(): string {
    return `redisson_lock_timeout:${this.tagged}`;
  }

  get readWriteChannel(): string {
    return `redisson_rwlock:${this.tagged}`;
  }

  get semaphoreChannel(): string {
    return `redisson_sc:${this.tagged}`;
  }

  get permitExpiries(): string {
    return `${this.tagged}:timeout`;
  }

  /** Redisson always adds braces here, which on a cluster fails for a name with a hash tag. */
  get latchChannel(): string {
    return `redisson_countdownlatch__channel__${this.cluster ? this.tagged : `{${this.main}}`}`;
  }

  /** The lease of one reader or writer. `field` is its field in the lock's hash. */
  leaseKey(field: string): string {
    return `${this.tagged}:${field}:rwlock_timeout:1`;
  }

  /** A key of our own. It starts with the prefix, so that an ACL rule for the prefix covers it. */
  own(role: string): string {
    // A prefix that opens a hash tag without closing it would take the key to another slot.
    const prefix = /^[^{]*\{[^}]*$/.test(this.prefix) ? '' : this.prefix;
    return `${prefix}rlock:${role}:${this.tagged}`;
  }
}
