import type { LockClient } from '../../../core/src/index.js';
import { addressOf, type Client } from '../../../core/src/internal.js';
import type { Invocation } from '../arguments.js';
import { checkLocking, checkPubSub, checkRights } from './access-checks.js';
import type { Finding, Result } from './finding.js';
import { checkProxy } from './proxy-check.js';
import { findServers, type Server } from './servers.js';
import { checkEviction, checkPersistence, checkReplicas } from './settings-checks.js';
import { checkClock, checkRoundTrip } from './time-checks.js';

export async function examineRedis(
  client: Client,
  locks: LockClient,
  invocation: Invocation,
): Promise<Result[]> {
  const prefix = (client.options.keyPrefix ?? '') + invocation.prefix;
  const checks: Record<string, (server: Server) => Finding | Promise<Finding>> = {
    locking: (server) => checkLocking(server, locks),
    eviction: checkEviction,
    persistence: checkPersistence,
    replicas: (server) => checkReplicas(server, invocation.replicas),
    rights: checkRights,
    'pub/sub': checkPubSub,
    clock: checkClock,
    'round trip': checkRoundTrip,
  };
  const servers = await findServers(client, prefix, invocation.timeoutMs);
  try {
    const byServer = servers.map(async (server) => {
      const results: Result[] = [];
      // One at a time: a refused question can close the connection under the others.
      for (const [check, run] of Object.entries(checks)) {
        results.push({ server: server.label, check, ...(await run(server)) });
      }
      return results;
    });
    const results = (await Promise.all(byServer)).flat();
    const proxy = await checkProxy(client, servers, prefix);
    return [...results, { server: addressOf(client), check: 'proxy', ...proxy }];
  } finally {
    for (const { probe } of servers) probe[Symbol.dispose]();
  }
}
