import { createRequire } from 'node:module';
import { pathToFileURL } from 'node:url';

const peers = createRequire(new URL('../../peers/package.json', import.meta.url));

/** The peers are installed apart and may be absent, so each adapter states the types it uses. */
export async function importPeer<Exports>(specifier: string): Promise<Exports> {
  return import(pathToFileURL(peers.resolve(specifier)).href);
}
