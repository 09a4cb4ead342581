/** The commit whose documented programs, and whose running replicas, today's code must work with. */
export const LAST_RELEASE: string;

/** Each version of what is stored in Redis and in the shop's database, and a commit that writes it. */
export const STORED_FORMATS: readonly { readonly version: number; readonly commit: string }[];

/**
 * Builds a release into `.cache/`, once, and gives its folder: its files, `dist/` and
 * `build/flash-sale/`. Rejects if the git history lacks it. Load the package by file path: under
 * tsx and vitest, the name `nestjs-rlock` always means today's source.
 */
export function buildRelease(release: string): Promise<string>;

/** Builds the last release, and the commit of each stored format. */
export function buildReleases(): Promise<void>;
