/** The server named by `REDIS_SERVER_BIN`, else one on PATH, else one installed in `.cache/`. */
export function findRedis(): string | undefined;

/** Like `findRedis`, but installs Redis if there is none, or rejects with the line to run. */
export function ensureRedis(): Promise<string>;
