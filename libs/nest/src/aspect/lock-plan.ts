import { type LockKind, LockUsageError, type WithLockOptions } from '../../../core/src/index.js';
import { LOCK_KINDS, readAcquireOptions, readLimit } from '../../../core/src/internal.js';
import { checkOptionNames, withLabel } from '../decorators/checks.js';
import type { DistributedLockOptions } from '../decorators/options.js';
import type { Annotation } from '../discovery/annotations.js';
import { keyForConstant } from '../keys/key-template.js';
import { compileKey, compileKeys, type FromCall } from '../keys/lock-names.js';
import { checkConnectionName } from '../module/tokens.js';

/** A decorator's options, checked and compiled once, when the class is defined. */
export interface LockPlan extends Annotation {
  readonly kind: LockKind;
  readonly names: FromCall<string | string[]>;
  /** Gives the limit, if the lock is a limiter. */
  readonly limit: FromCall<number> | undefined;
  readonly options: WithLockOptions;
  readonly signal: FromCall<unknown> | undefined;
  readonly condition: FromCall<unknown> | undefined;
  /** Gives the result when the lock is busy. Without one, the call throws. */
  readonly fallback: FromCall<unknown> | undefined;
}

const OPTION_NAMES: readonly string[] = [
  'key',
  'keys',
  'kind',
  'limit',
  'connection',
  'onBusy',
  'condition',
  'waitTime',
  'outageTimeout',
  'leaseTime',
  'watchdogTimeout',
  'holdAtLeast',
  'releaseOnError',
  'onLost',
  'reentrant',
  'signal',
  'label',
] satisfies (keyof DistributedLockOptions)[];

/** Each option that is a duration, and the field of the resolved options that has its value. */
const DURATIONS = [
  ['waitTime', 'waitMs'],
  ['outageTimeout', 'outageMs'],
  ['leaseTime', 'leaseMs'],
  ['watchdogTimeout', 'watchdogMs'],
  ['holdAtLeast', 'holdAtLeastMs'],
] as const;

/** `isRequest` says that the options' one argument is the request, as in `@LockRequest`. */
export function planLock(keyOrOptions: unknown, label: string, isRequest = false): LockPlan {
  const refuse = (problem: string): never => {
    throw new LockUsageError(`${label}: ${problem}`);
  };
  const isOptions =
    typeof keyOrOptions === 'object' && keyOrOptions !== null && !Array.isArray(keyOrOptions);
  const given = (isOptions ? keyOrOptions : { key: keyOrOptions }) as DistributedLockOptions;
  const {
    key,
    keys,
    limit,
    kind = limit === undefined ? 'reentrant' : 'limiter',
    onBusy = 'throw',
    condition,
    signal,
    connection,
    ...rest
  } = given;

  withLabel(label, () => checkOptionNames(given, OPTION_NAMES));
  if (limit !== undefined && (keys !== undefined || kind !== 'limiter')) {
    refuse('limit makes the lock a limiter for one key, so it cannot go with keys or kind');
  }
  if (limit === undefined && kind === 'limiter') refuse(`kind: 'limiter' needs a limit`);
  if (key !== undefined && keys !== undefined) refuse('give key or keys, not both');
  if (!LOCK_KINDS.includes(kind)) refuse(`kind must be one of ${LOCK_KINDS.join(', ')}`);
  if (onBusy !== 'throw' && onBusy !== 'skip' && typeof onBusy !== 'function') {
    refuse(`onBusy must be 'throw', 'skip' or a function`);
  }
  if (condition !== undefined && typeof condition !== 'function') {
    refuse('condition must be a function');
  }

  const options: WithLockOptions = { ...rest, label: rest.label ?? label };
  if (signal !== undefined && typeof signal !== 'function') options.signal = signal;

  return {
    label,
    connection: checkConnectionName(connection, `${label}: connection`),
    kind,
    limit: compileLimit(limit, label),
    options: withLabel(label, () => compileOptions(options)),
    names: compileNames(key, keys, label, isRequest),
    signal: fromCall(signal),
    condition: fromCall(condition),
    fallback: onBusy === 'skip' ? () => undefined : fromCall(onBusy),
  };
}

/** Checks the options, and turns a duration such as `'2s'` into a number, so that no call parses it. */
function compileOptions(options: WithLockOptions): WithLockOptions {
  const resolved = readAcquireOptions(options);
  const compiled = { ...options };
  for (const [option, field] of DURATIONS) {
    const given = options[option];
    // Blank text stands for the module's default, which is not known yet.
    if (typeof given === 'string' && given.trim() !== '') compiled[option] = resolved[field];
  }
  return compiled;
}

function compileNames(
  key: unknown,
  keys: unknown,
  label: string,
  isRequest: boolean,
): LockPlan['names'] {
  if (keys !== undefined) return compileKeys(keys, label, isRequest);
  if (key !== undefined) return compileKey(key, label, isRequest);
  throw new LockUsageError(
    `${label}: the lock needs a key, because a minifier or a rename changes the name of a method. ` +
      `To keep the lock that version 0.2 took, write key: ${keyForConstant(label)}`,
  );
}

function compileLimit(limit: unknown, label: string): LockPlan['limit'] {
  if (limit === undefined) return undefined;
  const read = (value: unknown): number => withLabel(label, () => readLimit(value));
  if (typeof limit === 'function') return (self, args) => read(Reflect.apply(limit, self, args));
  const fixed = read(limit);
  return () => fixed;
}

function fromCall(option: unknown): FromCall<unknown> | undefined {
  if (typeof option !== 'function') return undefined;
  return (self, args) => Reflect.apply(option, self, args);
}
