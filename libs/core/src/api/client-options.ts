import { LockUsageError } from '../model/errors.js';
import { readDuration } from '../model/numbers.js';
import type { LockLogger } from '../model/logger.js';
import type { LockClientOptions } from '../model/options.js';
import type { Settings } from '../model/settings.js';
import { printable } from '../model/support.js';
import { MemoryLockStore } from '../stores/records/memory-store.js';
import { readLeaseTime, readWaitTime, readWatchdogTimeout } from './acquire-options.js';
import { checkOptions, checkText, readChoice, readFlag, requireCount } from './checks.js';

const OPTIONS: readonly (keyof LockClientOptions)[] = [
  'redis',
  'store',
  'prefix',
  'watchdogTimeout',
  'defaults',
  'commandTimeout',
  'outageTimeout',
  'fencing',
  'eviction',
  'deadlocks',
  'handoff',
  'shutdownTimeout',
  'replicas',
  'nodes',
  'wakeUp',
  'longHoldWarning',
  'logger',
];
const REDIS_ONLY = ['nodes', 'replicas', 'eviction'] as const;
const MAX_NODES = 31;

/** Checks all but the servers themselves, which the store does as it opens them. */
export function readClientOptions(options: LockClientOptions): Settings {
  checkOptions('The lock options', options, OPTIONS);
  const defaults = options.defaults ?? {};
  checkOptions('The defaults', defaults, ['waitTime', 'leaseTime', 'reentrant']);
  const duration = (option: keyof LockClientOptions, min: number): number | undefined =>
    readDuration(option, options[option], { min, allowsInfinity: option === 'longHoldWarning' });
  const commandTimeoutMs = duration('commandTimeout', 1) ?? 3000;
  return {
    redis: options.redis ?? undefined,
    store: readStore(options),
    nodes: readNodes(options.nodes),
    prefix: readPrefix(options.prefix),
    watchdogMs: readWatchdogTimeout(options.watchdogTimeout) ?? 30_000,
    defaultWaitMs: readWaitTime('defaults.waitTime', defaults.waitTime) ?? 0,
    defaultLeaseMs: readLeaseTime('defaults.leaseTime', defaults.leaseTime) ?? 0,
    defaultOutageMs: readWaitTime('outageTimeout', options.outageTimeout) ?? 0,
    defaultReentrant: readFlag('defaults.reentrant', defaults.reentrant, undefined),
    fencing: readChoice('fencing', options.fencing, ['clock', 'counter']),
    eviction: readChoice('eviction', options.eviction, ['refuse', 'ignore']),
    deadlocks: readChoice('deadlocks', options.deadlocks, ['auto', 'report', 'break', 'off']),
    handoff: readChoice('handoff', options.handoff, ['local', 'confirmed']),
    commandTimeoutMs,
    shutdownTimeoutMs: duration('shutdownTimeout', 0) ?? 10_000,
    longHoldMs: duration('longHoldWarning', 1) ?? 60_000,
    replicas: readReplicas(options.replicas),
    polls: readChoice('wakeUp', options.wakeUp, ['pubsub', 'poll']) === 'poll',
    logger: guarded(options.logger ?? console),
  };
}

function readStore(options: LockClientOptions): Settings['store'] {
  const [redis, store] = [options.redis ?? undefined, options.store ?? undefined];
  if (redis === undefined && store === undefined) {
    // It never falls back to memory: replicas with a missing URL would all enter.
    throw new LockUsageError(
      'redis must be a URL, ioredis options or an ioredis client, and it is not set. ' +
        'To keep locks elsewhere, give store: postgresStore(url), or store: memoryStore() for one process.',
    );
  }
  if (store === undefined) return undefined;
  if (redis !== undefined) throw new LockUsageError('Give either redis or store, and not both');
  if (typeof store.read !== 'function' || typeof store.write !== 'function') {
    throw new LockUsageError(
      'store must be an object with read and write methods, such as memoryStore() and postgresStore(url) return',
    );
  }
  // An app may keep its options for Redis while it runs in memory on a laptop.
  const stray = store instanceof MemoryLockStore ? undefined : REDIS_ONLY.find((it) => options[it]);
  if (stray) throw new LockUsageError(`${stray} is an option for Redis. Remove it, since a store is given.`);
  return store;
}

function readPrefix(prefix: unknown): string {
  if (prefix === undefined || prefix === null || prefix === '') return '';
  const text = checkText('prefix', prefix);
  // Replicas whose prefixes differ by a stray space would not exclude each other.
  return text.trim();
}

function readNodes(nodes: LockClientOptions['nodes']): Settings['nodes'] {
  const list = nodes ?? [];
  if (Array.isArray(list) && list.length <= MAX_NODES) return list;
  throw new LockUsageError(`nodes must be an array of ${MAX_NODES} Redis servers at most`);
}

function readReplicas(replicas: LockClientOptions['replicas']): Settings['replicas'] {
  if (replicas === undefined || replicas === null) return undefined;
  checkOptions('The replicas options', replicas, ['count', 'timeout']);
  const count = requireCount('replicas.count', replicas.count, { min: 0, max: 1000 });
  // To Redis a time-out of 0 means for ever.
  const timeoutMs = readDuration('replicas.timeout', replicas.timeout, { min: 1 }) ?? 1000;
  return { count, timeoutMs };
}

function guarded(logger: LockLogger): LockLogger {
  if (typeof logger.warn !== 'function') throw new LockUsageError('logger needs a warn method');
  return {
    warn(message): void {
      try {
        // A stack trace keeps its lines, and an indent keeps them from passing for new entries.
        const lines = message.split(/\r?\n/).map(printable);
        logger.warn(lines.join('\n').replaceAll(/\n(?! {2})/g, '\n  '));
      } catch {
        // A broken logger must not stop a holder from being told of its loss.
      }
    },
  };
}
