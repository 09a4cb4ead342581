export interface Exception {
  /** The page and line where the example starts in the last release, such as `docs/locks.md:93`. */
  readonly example: string;
  /** A whole step from an "Upgrading" list in CHANGELOG.md, without its number. */
  readonly upgradeStep: string;
}

/** The examples that need not work today. Any other that fails is a break to fix in the library. */
export const EXCEPTIONS: readonly Exception[] = [];
