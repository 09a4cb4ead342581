// Makes what the test tasks would each make first, side by side, so that they can then run at once.
import { buildFlashSale, buildLibrary } from './lib/compile.mjs';
import { ensureRedis } from './lib/redis-binary.mjs';
import { buildReleases } from './lib/releases.mjs';

await Promise.all([ensureRedis(), buildLibrary().then(buildFlashSale), buildReleases()]);
