/** An app may have very many semaphores. */
const MAX_NAMES_WARNED_OF = 20;

/** Makes a function that warns once of a semaphore with no count. `warn` supplies the subject. */
export function noCountWarner(warn: (warning: string) => void): (name: string) => void {
  const names = new Set<string>();
  return (name) => {
    if (names.size === MAX_NAMES_WARNED_OF || names.has(name)) return;
    names.add(name);
    warn(
      `has no count for the semaphore ${JSON.stringify(name)}, so nobody gets a permit. ` +
        'It was never set, or has been lost: call trySetPermits().',
    );
  };
}
