import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

const bench = fileURLToPath(new URL('..', import.meta.url));

export const ROOT = join(bench, '..', '..');
export const WORKER_SOURCE = join(bench, 'src', 'worker');
export const WORKER_BUILD = join(bench, 'build', 'worker');
export const PROFILES = join(bench, 'build', 'profiles');
export const PEERS = join(bench, 'peers');
export const JAVA = join(bench, 'java');
