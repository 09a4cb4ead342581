export interface Exception {
  /** The page and line where the example starts in the last release, such as `docs/locks.md:93`. */
  readonly example: string;
  /** A whole step from an "Upgrading" list in CHANGELOG.md, without its number. */
  readonly upgradeStep: string;
  /** What the example's error says to write. */
  readonly write: string;
  /** The text that it is then written after. */
  readonly after: string;
  /** How it is put there. */
  readonly as?: (write: string) => string;
}

const GIVE_NAMES =
  '**Give every job a `name`, and every `@DistributedLock` and `@LockRequest` a `key`.** The error at start-up prints the name that 0.2.0 used. Paste it, so that old and new replicas agree. If subclasses inherit a job, decorate the method in each of them.';
const asOptions = (write: string) => `, { ${write} }`;

/** The examples that stop with an error today. Any other that fails is a break to fix in the library. */
export const EXCEPTIONS: readonly Exception[] = [
  {
    example: 'README.md:10',
    upgradeStep: GIVE_NAMES,
    write: "name: 'Shop.settle'",
    after: "'0 * * * *'",
    as: asOptions,
  },
  {
    example: 'docs/jobs.md:10',
    upgradeStep: GIVE_NAMES,
    write: "name: 'Billing.pollRates'",
    after: "'30s'",
    as: asOptions,
  },
  {
    example: 'docs/jobs.md:64',
    upgradeStep: GIVE_NAMES,
    write: "name: 'Exports.hourly'",
    after: 'catchUp: true',
  },
];

/** The example, once its user has done what the error says. */
export function upgraded(
  code: string,
  { write, after, as = (it) => `, ${it}` }: Exception,
): string {
  return code.replace(after, after + as(write));
}
