import { LockUsageError } from '../model/errors.js';
import { readCount, readDuration, readNumber, shown } from '../model/numbers.js';
import type { PermitCount, WithLockOptions } from '../model/options.js';
import type { Settings, ResolvedOptions } from '../model/settings.js';
import { checkOptions, checkText, readChoice, readFlag } from './checks.js';

export type Defaults = Pick<Settings, 'defaultWaitMs' | 'defaultLeaseMs' | 'defaultOutageMs' | 'defaultReentrant'>;

export const WAIT_OPTIONS = ['waitTime', 'signal', 'outageTimeout'];
export const ADOPT_OPTIONS = ['leaseTime', 'watchdogTimeout', 'label'];
export const LEASE_OPTIONS = [...WAIT_OPTIONS, ...ADOPT_OPTIONS];
export const ACQUIRE_OPTIONS = [...LEASE_OPTIONS, 'reentrant', 'holdAtLeast'];
const WITH_LOCK_OPTIONS = [...ACQUIRE_OPTIONS, 'onLost', 'releaseOnError'];

const WAIT_RANGE = { min: 0, allowsInfinity: true };
const FROM_ZERO = { min: 0 };
const WATCHDOG_RANGE = { min: 30 };
const ON_LOST = ['throw', 'return'] as const;
const NO_DEFAULTS: Defaults = { defaultWaitMs: 0, defaultLeaseMs: 0, defaultOutageMs: 0, defaultReentrant: undefined };

/** Checks a call's options, of which it takes only the `known` ones, and fills in the defaults. */
export function readAcquireOptions(
  given: (WithLockOptions & PermitCount) | undefined,
  defaults: Defaults = NO_DEFAULTS,
  known: readonly string[] = WITH_LOCK_OPTIONS,
): ResolvedOptions {
  const options = given ?? {};
  checkOptions("This call's options", options, known);
  const { signal, label } = options;
  if (signal != null && typeof signal.throwIfAborted !== 'function') {
    throw new LockUsageError(`signal must be an AbortSignal, not ${shown(signal)}`);
  }
  const leaseMs = readLeaseTime('leaseTime', options.leaseTime);
  const watchdogMs = readWatchdogTimeout(options.watchdogTimeout);
  if (leaseMs && watchdogMs) {
    throw new LockUsageError(
      'Give leaseTime or watchdogTimeout, not both: the first is a fixed lease, and the second a renewed one',
    );
  }
  return {
    waitMs: readWaitTime('waitTime', options.waitTime) ?? defaults.defaultWaitMs,
    outageMs: readWaitTime('outageTimeout', options.outageTimeout) ?? defaults.defaultOutageMs,
    leaseMs: watchdogMs ? 0 : (leaseMs ?? defaults.defaultLeaseMs),
    watchdogMs,
    holdAtLeastMs: readDuration('holdAtLeast', options.holdAtLeast, FROM_ZERO) ?? 0,
    permits: readCount('permits', options.permits, FROM_ZERO) ?? 1,
    reentrant: readFlag('reentrant', options.reentrant, defaults.defaultReentrant),
    onLost: readChoice('onLost', options.onLost, ON_LOST),
    releaseOnError: readFlag('releaseOnError', options.releaseOnError, false),
    signal: signal ?? undefined,
    label: label ? checkText('label', label) : undefined,
  };
}

/** The defaults of a call that waits without limit unless it says otherwise. */
export function unbounded({ defaultLeaseMs, defaultOutageMs, defaultReentrant }: Defaults): Defaults {
  return { defaultWaitMs: Infinity, defaultLeaseMs, defaultOutageMs, defaultReentrant };
}

export function readWaitTime(option: string, value: unknown): number | undefined {
  return readDuration(option, value, WAIT_RANGE);
}

export function readWatchdogTimeout(value: unknown): number | undefined {
  return readDuration('watchdogTimeout', value, WATCHDOG_RANGE);
}

/** 0 stands for the watchdog, which Redisson spells -1. */
export function readLeaseTime(option: string, value: unknown): number | undefined {
  return readNumber(value) === -1 ? 0 : readDuration(option, value, FROM_ZERO);
}
