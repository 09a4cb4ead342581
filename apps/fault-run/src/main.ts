import { mkdirSync, mkdtempSync } from 'node:fs';
import { availableParallelism, tmpdir } from 'node:os';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { removeOnExit } from '#scripts/children';
import { readArguments, USAGE, type Arguments } from './arguments.js';
import { check, readHistory, type Verdict } from './checker/check.js';
import { total } from './checker/figures.js';
import { describeFigures, describeViolations, formatCount } from './report.js';
import { run, shortcomings } from './run.js';
import { SET_UPS, type SetUp, type SetUpName } from './set-ups.js';

/**
 * How many set-ups run side by side. Each keeps two cores busy. With less, a round trip takes as
 * long as a short lease.
 */
const LANES = Math.min(Math.max(Math.floor(availableParallelism() / 2), 1), 3);

/** Runs the set-ups, and gives the error of each that could not be run to its end. */
async function runAll(args: Arguments, root: string): Promise<Map<SetUpName, unknown>> {
  const { seed, long } = args;
  const deadline = performance.now() + args.minutes * 60_000;
  const waiting = [...args.names];
  const errors = new Map<SetUpName, unknown>();
  const lane = async (): Promise<void> => {
    for (let name; (name = waiting.shift());) {
      const directory = join(root, name);
      const say = console.log.bind(console, `${name}:`);
      mkdirSync(directory);
      say('starting');
      try {
        await run(SET_UPS[name], { seed: `${seed}/${name}`, directory, long, deadline, say });
      } catch (error) {
        say('broke off:', error);
        errors.set(name, error);
      }
    }
  };
  await Promise.all(Array.from({ length: LANES }, lane));
  return errors;
}

function print(name: SetUpName, verdict: Verdict, problems: readonly string[]): void {
  const { mustFail, mayFail }: SetUp = SET_UPS[name];
  const kept = mayFail ? 'no violation of what it promises' : 'no violation';
  const success = mustFail ? 'caught, as it must be' : kept;
  console.log(`\n${name}: ${problems.length > 0 ? `FAILED: ${problems.join('; ')}` : success}`);
  console.log(describeFigures(verdict.figures));
  if (verdict.violations.length > 0) console.log(describeViolations(verdict, mustFail ? 1 : 5));
}

async function main(args: Arguments): Promise<boolean> {
  const root = mkdtempSync(join(tmpdir(), 'rlock-faults-'));
  const keepHistory = removeOnExit(root);
  console.log(`Seed ${args.seed}`);
  const errors = await runAll(args, root);

  // Only now, because checking would stall the proxies of a set-up that is still running.
  let [grants, faults, passed] = [0, 0, true];
  for (const name of args.names) {
    const setUp: SetUp = SET_UPS[name];
    const verdict = check(readHistory(join(root, name)));
    const problems = errors.has(name)
      ? [`the run broke off: ${inspect(errors.get(name))}`]
      : shortcomings(setUp, verdict, args.long);
    print(name, verdict, problems);
    passed &&= problems.length === 0;
    if (setUp.mustFail ?? setUp.mayFail) continue;
    grants += total(verdict.figures.grants);
    faults += total(verdict.figures.faults);
  }

  console.log(
    `\n${passed ? 'Passed' : 'FAILED'} with seed ${args.seed} in ${Math.round(process.uptime())} s:`,
    `${formatCount(grants)} grants and ${faults} faults where no violation is promised.`,
  );
  if (!passed || args.keep) {
    keepHistory();
    console.log(`The history is in ${root}`);
  }
  return passed;
}

let args: Arguments;
try {
  args = readArguments(process.argv.slice(2));
} catch (error) {
  console.error(`${(error as Error).message}\n\n${USAGE}`);
  process.exit(2);
}
if (args.help) console.log(USAGE);
// A deployment that failed to start may have left servers, which end with this process.
else process.exit((await main(args)) ? 0 : 1);
