import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import ts from 'typescript';
import { onTestFinished } from 'vitest';
import { root } from '#scripts/commands';

const EXAMPLE_VITEST = fileURLToPath(new URL('example-vitest.ts', import.meta.url));
const CLIENT = /^const (\w+) = createLockClient\(/gm;

const compilerOptions: ts.CompilerOptions = {
  target: ts.ScriptTarget.ES2023,
  module: ts.ModuleKind.ESNext,
  moduleDetection: ts.ModuleDetectionKind.Force,
  experimentalDecorators: true,
  emitDecoratorMetadata: true,
};

/** Runs an example as a module, on today's library, and gives its exports. */
export async function loadModule(code: string): Promise<Record<string, any>> {
  // Exported, so that a client which the example leaves open can be closed.
  const clients = [...code.matchAll(CLIENT)].map(([, name]) => name);
  const source = `${code.replace("from 'vitest'", `from ${JSON.stringify(EXAMPLE_VITEST)}`)}
    export const ownClients = [${clients.join(', ')}];`;
  // In the checkout, where its imports resolve.
  mkdirSync(join(root, 'build'), { recursive: true });
  const folder = mkdtempSync(join(root, 'build/example-'));
  try {
    const file = join(folder, 'example.js');
    writeFileSync(file, ts.transpileModule(source, { compilerOptions }).outputText);
    const { ownClients, ...exported } = await import(file);
    for (const client of ownClients) onTestFinished(() => client.close());
    return exported;
  } finally {
    rmSync(folder, { recursive: true });
  }
}
