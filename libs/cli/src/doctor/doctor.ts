import { addressOf, printable } from '../../../core/src/internal.js';
import type { Invocation } from '../arguments.js';
import type { Session } from '../connect.js';
import { EXIT } from '../exit-codes.js';
import { asJson, table } from '../output.js';
import { checkLocking, checkPubSub, checkRights } from './access-checks.js';
import type { Finding } from './finding.js';
import { checkProxy } from './proxy-check.js';
import { findServers, type Server } from './servers.js';
import { checkEviction, checkPersistence, checkReplicas } from './settings-checks.js';
import { checkClock, checkRoundTrip } from './time-checks.js';

interface Result extends Finding {
  readonly server: string;
  readonly check: string;
}

export async function doctor(session: Session, invocation: Invocation): Promise<number> {
  const results = await examine(session, invocation);
  const count = (status: Finding['status']): number =>
    results.filter((it) => it.status === status).length;
  const isUnsafe = count('fail') > 0;
  if (invocation.json) {
    console.log(asJson({ unsafe: isUnsafe, findings: results }));
  } else {
    const verdict = isUnsafe ? 'Locks are not safe here.' : 'No check failed.';
    const counts = `Warnings: ${count('warn')}. Could not find out: ${count('unknown')}.`;
    console.log(`${report(results)}\n\n${verdict} ${counts}`);
  }
  return isUnsafe ? EXIT.unsafe : EXIT.done;
}

async function examine({ client, locks }: Session, invocation: Invocation): Promise<Result[]> {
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

function report(results: readonly Result[]): string {
  const servers = [...new Set(results.map(({ server }) => server))];
  const sections = servers.map((name) => {
    const rows = results
      .filter(({ server }) => server === name)
      .flatMap(({ status, check, found, advice }) => [
        [`  ${status}`, check, found],
        ...(advice ? [['', '', advice]] : []),
      ]);
    return `${printable(name)}\n${table(rows)}`;
  });
  return sections.join('\n\n');
}
