const UPGRADING = /^### Upgrading\n([^]*?)(?=^#|(?![^]))/gm;
const STEP = /^(?:\d+\.|-) +(.+)$/gm;

/** The upgrade steps that a changelog has gained. Older ones cannot excuse a newer break. */
export function newUpgradeSteps(changelog: string, atLastRelease: string): string[] {
  const old = stepsOf(atLastRelease);
  return stepsOf(changelog).filter((step) => !old.includes(step));
}

function stepsOf(changelog: string): string[] {
  return [...changelog.matchAll(UPGRADING)].flatMap(([, list]) =>
    [...list!.matchAll(STEP)].map(([, step]) => step!),
  );
}
