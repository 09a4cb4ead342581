import { createLockClient } from '../../core/src/index.js';
import { ignore } from '../../core/src/internal.js';
import type { Invocation } from './arguments.js';
import { connectPostgres } from './connect-postgres.js';
import { connectRedis } from './connect-redis.js';
import { complain } from './output.js';
import type { Session } from './session.js';

export async function connect(invocation: Invocation): Promise<Session> {
  const { store, prefix, watchdogTimeout, timeoutMs, replicas, fencing, eviction } = invocation;
  const backend = await (store === 'redis' ? connectRedis : connectPostgres)(invocation);
  const locks = createLockClient({
    ...backend.source,
    prefix,
    watchdogTimeout,
    commandTimeout: timeoutMs,
    logger: { warn: invocation.command === 'run' ? complain : ignore },
    fencing,
    eviction: store === 'redis' ? eviction : undefined,
    replicas: replicas === undefined ? undefined : { count: replicas },
  });
  return {
    locks,
    source: backend.source,
    scan: backend.scan,
    async [Symbol.asyncDispose](): Promise<void> {
      await locks.close();
      await backend.close();
    },
  };
}
