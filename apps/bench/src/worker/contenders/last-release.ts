import { pathToFileURL } from 'node:url';
import type { Connect } from '../client.js';
import { connect as connectRlock } from './rlock.js';

// By its path, because the package's name means today's build.
const entry = pathToFileURL(`${process.env.LAST_RELEASE_FOLDER}/dist/esm/core/src/index.js`);
const release: typeof import('nestjs-rlock/core') = await import(entry.href);

export const connect: Connect = (settings) => connectRlock(settings, release.createLockClient);
