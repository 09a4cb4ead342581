import { pathToFileURL } from 'node:url';
import type { Connect } from '../client.js';
import { connect as connectService } from './service.js';

// By its path, because the package's name means today's build.
const entry = pathToFileURL(`${process.env.LAST_RELEASE_FOLDER}/dist/esm/nest/src/index.js`);
const release: typeof import('nestjs-rlock') = await import(entry.href);

export const connect: Connect = (settings) => connectService(settings, release);
