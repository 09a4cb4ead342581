import { printable } from '../../../core/src/internal.js';
import type { Invocation } from '../arguments.js';
import { EXIT } from '../exit-codes.js';
import { asJson, table } from '../output.js';
import type { Session } from '../session.js';
import type { Finding, Result } from './finding.js';
import { examinePostgres } from './postgres-checks.js';
import { examineRedis } from './redis-checks.js';

export async function doctor({ source, locks }: Session, invocation: Invocation): Promise<number> {
  const results =
    'redis' in source
      ? await examineRedis(source.redis, locks, invocation)
      : await examinePostgres(source.store, locks, invocation);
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
