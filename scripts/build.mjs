import { buildLibrary } from './lib/compile.mjs';

await buildLibrary();
