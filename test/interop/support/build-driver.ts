import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

const project = fileURLToPath(new URL('../driver', import.meta.url));
const sources = join(project, 'src/main/java/rlock/interop');

/** Builds the Java driver against one version of Redisson, and gives its class path. */
export async function buildDriver(version: string): Promise<string> {
  const target = join(project, 'target', version);
  const built = join(target, `built-${sourceDigest()}`);
  if (!existsSync(built)) {
    await maven('compile', `-Dredisson.version=${version}`);
    writeFileSync(built, '');
  }
  return join(target, 'classes') + delimiter + readFileSync(join(target, 'classpath.txt'), 'utf8');
}

function sourceDigest(): string {
  const files = [join(project, 'pom.xml'), ...readdirSync(sources).map((f) => join(sources, f))];
  const hash = createHash('sha256');
  for (const file of files) hash.update(readFileSync(file));
  return hash.digest('hex');
}

async function maven(...args: string[]) {
  const MAVEN_OPTS = `-XX:TieredStopAtLevel=1 ${process.env.MAVEN_OPTS ?? ''}`;
  try {
    await promisify(execFile)('mvn', ['--batch-mode', '--quiet', ...args], {
      cwd: project,
      env: { ...process.env, MAVEN_OPTS },
    });
  } catch (cause) {
    const { stdout = '' } = cause as { stdout?: string };
    throw new Error(`These tests need Maven and JDK 17 or later, and mvn failed.\n${stdout}`, {
      cause,
    });
  }
}
