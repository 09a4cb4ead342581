import { setTimeout as sleep } from 'node:timers/promises';
import { check, readHistory, type CheckName, type Verdict } from './checker/check.js';
import { total } from './checker/figures.js';
import { Conductor, FAULTS_A_ROUND } from './conductor/conductor.js';
import { formatCount } from './report.js';
import type { SetUp } from './set-ups.js';

/** Far above what recovery needs, so that a busy machine is not taken for a stall. */
const PATIENCE_MS = 30_000;
/** The broken lock stalls by design, so there is no point in waiting long. */
const PATIENCE_WITH_BROKEN_MS = 1500;
/** These need a finished run. */
const LAST_CHECKS: readonly CheckName[] = ['progress', 'clients', 'leaks', 'counts'];

export interface RunSettings {
  readonly seed: string;
  /** Where the history goes. */
  readonly directory: string;
  readonly long?: boolean;
  /** No round starts after this `performance.now()`. */
  readonly deadline: number;
  /** Reports how far it is. */
  readonly say?: (news: string) => void;
}

/** Runs one set-up from its first server to its last, and leaves a history for the checker. */
export async function run(setUp: SetUp, settings: RunSettings): Promise<void> {
  const deployment = await setUp.deploy();
  const conductor = new Conductor(deployment, {
    setUp,
    seed: settings.seed,
    directory: settings.directory,
    namesPerKind:
      (settings.long ? setUp.long?.names : undefined) ?? (setUp.kinds.length === 1 ? 8 : 2),
    patienceMs: setUp.broken ? PATIENCE_WITH_BROKEN_MS : PATIENCE_MS,
  });
  try {
    await conductor.start();
    if (!setUp.mustFail) await play(conductor, settings.long ? setUp.long : undefined, settings);
    if (setUp.mustFail ?? setUp.goal) await playUntilShown(conductor, setUp, settings);
    await conductor.finish();
  } finally {
    await conductor.dispose();
    await deployment.stop();
  }
}

/** Where a finished run did not give what its set-up has to give. */
export function shortcomings(setUp: SetUp, verdict: Verdict, long = false): string[] {
  if (setUp.mustFail) {
    return uncaught(setUp.mustFail, verdict).map((name) => `the ${name} check found nothing`);
  }
  if (verdict.violations.some(({ check }) => !setUp.mayFail?.includes(check)))
    return ['violations were found'];
  const { grants, faults } = verdict.figures;
  const quota = (long ? setUp.long : undefined) ?? { grants: 1, rounds: 1 };
  const complete = total(grants) >= quota.grants && total(faults) >= quota.rounds * FAULTS_A_ROUND;
  const isShown = setUp.goal?.(verdict.figures) ?? true;
  return complete && isShown ? [] : ['time ran out before its grants and faults were done'];
}

function uncaught(mustFail: readonly CheckName[], { violations }: Verdict): CheckName[] {
  return mustFail.filter((name) => !violations.some((violation) => violation.check === name));
}

async function play(
  conductor: Conductor,
  quota: SetUp['long'],
  { deadline, say }: RunSettings,
): Promise<void> {
  const { rounds, grants } = quota ?? { rounds: conductor.roundsForEveryFault, grants: 0 };
  for (let round = 1; round <= rounds && performance.now() < deadline; round++) {
    if (!(await conductor.round())) return say?.(`round ${round} left a caller or client unserved`);
    // The grants are spread over the rounds, so that none of the run is far from a fault.
    while ((await conductor.tally()) < (grants * round) / rounds && performance.now() < deadline) {
      await sleep(100);
    }
    say?.(`round ${round}, ${formatCount(await conductor.tally())} grants`);
  }
}

/** Whether two holders meet depends on timing, so a slow machine may need another round. */
async function playUntilShown(
  conductor: Conductor,
  { mustFail = [], goal }: SetUp,
  { deadline, directory }: RunSettings,
): Promise<void> {
  const awaited = mustFail.filter((name) => !LAST_CHECKS.includes(name));
  const isShown = (verdict: Verdict): boolean =>
    uncaught(awaited, verdict).length === 0 && (goal?.(verdict.figures) ?? true);
  // The checks of progress need a round, even if the others have failed already.
  if (mustFail.length > 0) await conductor.round();
  while (!isShown(check(readHistory(directory))) && performance.now() < deadline) {
    await conductor.round();
  }
}
