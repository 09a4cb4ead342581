import { onTestFinished } from 'vitest';
import type { Options } from './clients.js';
import { startWorker } from './processes.js';

interface Contender {
  readonly kind: 'plain' | 'fair' | 'read' | 'write';
  readonly name: string;
  readonly callers?: number;
  readonly options?: Options;
}

/** Another process, which asks for a lock at `ask()` and says `holds` at each grant. */
export async function startContender(url: string, contender: Contender) {
  const file = new URL('fixtures/contender.ts', import.meta.url);
  const worker = startWorker(file, [JSON.stringify({ url, callers: 1, ...contender })]);
  onTestFinished(() => worker.stop());
  await worker.next('ready');
  return { ...worker, ask: () => worker.send('ask') };
}
