// A process that times one `require` and ends. Its arguments are the folder to resolve from, the
// package to time, and the packages to load first.
import { createRequire } from 'node:module';
import { join } from 'node:path';

export interface RequireCost {
  readonly ms: number;
  readonly hadIoredis: boolean;
  readonly hasIoredis: boolean;
}

const [folder, subject, ...earlier] = process.argv.slice(2);
const load = createRequire(join(folder!, 'package.json'));
// Not by `resolve`, which would do part of the timed work early.
const isIoredisLoaded = (): boolean =>
  Object.keys(load.cache).some((file) => /node_modules[\\/]ioredis[\\/]/.test(file));

for (const name of earlier) load(name);
const hadIoredis = isIoredisLoaded();
const start = performance.now();
load(subject!);
const ms = performance.now() - start;
console.log(
  JSON.stringify({ ms, hadIoredis, hasIoredis: isIoredisLoaded() } satisfies RequireCost),
);
