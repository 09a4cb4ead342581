import type { Observable } from 'rxjs';
import type { LockKind, Numeric, WithLockOptions } from '../../../core/src/index.js';

/** One part of a lock's name. An object must be a date, or an id with a `toString` of its own. */
export type LockKeyPart =
  | string
  | number
  | bigint
  | boolean
  // Arrays and promises have a toString too, and would let any key function compile.
  | { toString(): string; [Symbol.iterator]?: never; then?: never };

/**
 * The name of one lock. A string is the whole name, used as it is. A list holds the name's parts,
 * which are percent-encoded and joined by `:`.
 */
export type LockKey = LockKeyPart | readonly LockKeyPart[];

/**
 * Several locks, one for each member. `['account', id]` would be two locks, and is refused.
 * Write a lock that has several parts as an inner list:
 * `[['account', from], ['account', to]]`.
 */
type OneLockPerMember<Key = LockKey> = readonly Key[];

/** The options that `@DistributedLock` and `@LockRequest` share. */
interface LockDecoratorOptions<
  This,
  Args extends readonly unknown[],
  Key,
  Fallback,
  Template,
> extends Omit<WithLockOptions, 'signal'> {
  /**
   * The lock's name: a template such as `'order:#{0}:#{1.id}'`, or a function of the arguments.
   * Either this or `keys` is required. The compiler checks a literal template against the method.
   * If it refuses a property that exists only at run time, write `as string` after the template.
   */
  key?: Template | ((this: This, ...args: Args) => Key);
  /**
   * Several locks in place of `key`. The call gets all of them or none.
   *
   * Each member of the list is a whole lock. For one lock whose name has several parts, use `key`.
   * A constant beside a bare value, as in `['account', id]`, is refused. To find that out, a
   * function that returns a flat list is called one extra time, with stand-ins for its arguments.
   *
   * @example
   * ```ts
   * import { DistributedLock } from 'nestjs-rlock';
   *
   * export class Bank {
   *   @DistributedLock({ keys: ['account:#{0}', 'account:#{1}'] })
   *   async transfer(from: string, to: string) {}
   *
   *   // The inner lists matter: ['account', id] would be two locks.
   *   @DistributedLock({ keys: (ids) => ids.map((id) => ['account', id]) })
   *   async merge(ids: string[]) {}
   * }
   * ```
   */
  keys?:
    | OneLockPerMember<Template | ((this: This, ...args: Args) => Key)>
    | ((this: This, ...args: Args) => OneLockPerMember<Key>);
  /** The `name` of a `LockModule.forRoot`, to lock in that Redis and not in the default one. */
  connection?: string;
  /**
   * The kind of lock. Every method that uses a key must use the same kind, except that
   * `'read'` and `'write'` go together.
   *
   * @default 'reentrant', or 'limiter' if `limit` is set
   */
  kind?: LockKind;
  /**
   * Lets this many calls hold the key at once, across all replicas, in arrival order. A function
   * returns the limit for each call. From 1 to 10,000. It cannot be combined with `keys`, or with a
   * `kind` other than `'limiter'`.
   */
  limit?: Numeric | ((this: This, ...args: Args) => Numeric);
  /**
   * What to do if the lock is still busy after `waitTime`. `'throw'` rejects with `LockBusyError`.
   * `'skip'` returns `undefined` without running the method. A function returns the result instead.
   *
   * @default 'throw'
   */
  onBusy?: 'throw' | 'skip' | ((this: This, ...args: Args) => Fallback);
  /** If this returns `false` for a call, the method runs without the lock. */
  condition?: (this: This, ...args: Args) => boolean;
  /** Cancels the wait, which then rejects with the signal's reason. It does not release a lock. */
  signal?: AbortSignal | ((this: This, ...args: Args) => AbortSignal | undefined);
}

/** What an `onBusy` function may return for a method that returns `Result`. */
type FallbackFor<Result> =
  | Result
  | Awaited<Result>
  | PromiseLike<Awaited<Result>>
  | (Result extends Observable<infer Value> ? Value | PromiseLike<Value> : never);

/** The options of `@DistributedLock`. Each function gets the method's arguments and its `this`. */
export type DistributedLockOptions<
  Method extends (...args: never[]) => unknown = (...args: never[]) => unknown,
  This = unknown,
  Template extends string = string,
> = LockDecoratorOptions<
  This,
  Method extends (...args: infer Args) => unknown ? Args : never,
  LockKey,
  FallbackFor<Method extends (...args: never[]) => infer Result ? Result : never>,
  Template
>;

/** The request as `@LockRequest` sees it, on Express or Fastify: after guards, and before pipes. */
export interface LockedRequest {
  /** The HTTP method, such as `POST`. */
  readonly method: string;
  /** The path and the query string. */
  readonly url: string;
  /** The route's parameters, as text. `007` and `7` are different keys. */
  readonly params: Readonly<Record<string, string>>;
  /** The parsed query string. */
  readonly query: Readonly<Record<string, unknown>>;
  /** The headers, by their names in lower case. */
  readonly headers: Readonly<Record<string, string | string[] | undefined>>;
  /** The parsed body, not yet validated. */
  readonly body: unknown;
}

/** The options of `@LockRequest`. Each function gets the request, which is `#{0}` in a template. */
export type LockRequestOptions<
  Request = LockedRequest,
  Template extends string = string,
> = LockDecoratorOptions<void, [request: Request], unknown, unknown, Template>;
