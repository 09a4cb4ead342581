import { execFileSync, spawnSync } from 'node:child_process';
import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import ts from 'typescript';
import { JAVA, PEERS, WORKER_BUILD, WORKER_SOURCE } from '../paths.js';

function filesUnder(folder: string, suffix: string): string[] {
  return readdirSync(folder, { recursive: true, encoding: 'utf8' }).filter((file) =>
    file.endsWith(suffix),
  );
}

function isStale(output: string, inputs: readonly string[]): boolean {
  return (
    !existsSync(output) ||
    inputs.some((input) => statSync(input).mtimeMs > statSync(output).mtimeMs)
  );
}

/**
 * Workers run as plain JavaScript. A TypeScript loader would map `nestjs-rlock` to its source,
 * wrap every named function and turn on source maps, none of which a user's process does.
 */
export function compileWorkers(): void {
  const compilerOptions = {
    target: ts.ScriptTarget.ES2023,
    module: ts.ModuleKind.ES2022,
    experimentalDecorators: true,
  };
  for (const file of filesUnder(WORKER_SOURCE, '.ts')) {
    const source = readFileSync(join(WORKER_SOURCE, file), 'utf8');
    const output = join(WORKER_BUILD, file.replace(/\.ts$/, '.js'));
    mkdirSync(dirname(output), { recursive: true });
    writeFileSync(output, ts.transpile(source, compilerOptions));
  }
}

export function installPeers(): void {
  const receipt = join(PEERS, 'node_modules', '.package-lock.json');
  if (!isStale(receipt, [join(PEERS, 'package-lock.json')])) return;
  console.log('Installing the peers in apps/bench/peers');
  execFileSync('npm', ['ci', '--ignore-scripts', '--loglevel=error'], {
    cwd: PEERS,
    stdio: 'inherit',
  });
}

/** Builds the Redisson worker, and says whether this machine has the tools for it. */
export function buildRedisson(): boolean {
  if (['java', 'mvn'].some((tool) => spawnSync(tool, ['--version']).status !== 0)) return false;
  const receipt = join(JAVA, 'target', 'built');
  const sources = [...filesUnder(JAVA, '.java'), 'pom.xml'].map((file) => join(JAVA, file));
  if (isStale(receipt, sources)) {
    console.log('Building the Redisson worker in apps/bench/java');
    rmSync(dirname(receipt), { recursive: true, force: true });
    execFileSync('mvn', ['--quiet', '--batch-mode'], { cwd: JAVA, stdio: 'inherit' });
    writeFileSync(receipt, '');
  }
  return true;
}
