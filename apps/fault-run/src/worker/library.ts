import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import type { Library } from '../connect.js';
import type { WorkerSettings } from './protocol.js';

export async function loadLibrary({ releaseFolder, clients }: WorkerSettings): Promise<Library> {
  // By its path, because the package's name always means today's source.
  if (releaseFolder)
    return import(pathToFileURL(join(releaseFolder, 'dist/esm/core/src/index.js')).href);
  const core = await import('nestjs-rlock/core');
  if (clients[0]!.endpoint.type !== 'postgres') return core;
  return { ...core, ...(await import('nestjs-rlock/postgres')) };
}
