import { startProxy } from '../../../../test/support/proxy.js';
import type { RedisServer } from '../../../../test/support/redis-server.js';
import { until } from '../../../../test/support/until.js';
import type { Backend } from './backend.js';
import { leftoversOn } from './leftovers.js';
import { outage } from './worker-faults.js';

export function redisBackend(servers: readonly RedisServer[]): Backend {
  return {
    faults: {
      // A server that is down at this instant has no scripts to lose.
      'SCRIPT FLUSH': () => Promise.allSettled(servers.map(({ admin }) => admin.script('FLUSH'))),

      /** Nothing is evicted, and every write that takes memory is refused. */
      async 'full memory'(random) {
        await Promise.all(servers.map((server) => limitMemory(server, 1)));
        await outage(random);
        await Promise.all(servers.map((server) => limitMemory(server, 0)));
      },
    },
    leftovers: () => leftoversOn(servers),
    startProxy,
  };
}

/** A server that is down comes back with no limit. */
async function limitMemory(server: RedisServer, bytes: number): Promise<void> {
  await until(() => !server.running || server.admin.config('SET', 'maxmemory', bytes), {
    timeout: 45_000,
  });
}
