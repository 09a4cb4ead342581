import { mkdirSync, readFileSync, rmSync } from 'node:fs';
import { join, relative } from 'node:path';
import { root, run } from './commands.mjs';

const REPORTS = join(root, '.cache/reports');
const MESSAGE_LENGTH = 2000;

/** The projects of vitest.config.ts that `npm test` runs. */
export const MAIN_PROJECTS = ['--project=isolated', '--project=shared'];

/** Runs vitest, and keeps its results under the name `report`. Gives the exit code. */
export function vitest(report, args, { env, cwd = root, node = process.execPath } = {}) {
  mkdirSync(REPORTS, { recursive: true });
  const file = join(REPORTS, `${report}.json`);
  rmSync(file, { force: true });
  const reporters = ['--reporter=default', '--reporter=json', `--outputFile.json=${file}`];
  return run(node, ['node_modules/vitest/vitest.mjs', 'run', ...reporters, ...args], {
    cwd,
    env: { ...process.env, ...env },
  });
}

/** The summed counts of some runs. A spec file that failed outside its tests counts as a failure. */
export function countsOf(reports) {
  const files = filesOf(reports);
  const having = (status, file) =>
    file.assertionResults.filter((it) => it.status === status).length;
  const sum = (count) => files.reduce((total, file) => total + count(file), 0);
  const passed = sum((file) => having('passed', file));
  const failed = sum((file) => having('failed', file) || Number(file.status === 'failed'));
  const skipped = sum((file) => file.assertionResults.length - having('failed', file)) - passed;
  return `${passed} passed, ${failed} failed${skipped > 0 ? `, ${skipped} skipped` : ''}`;
}

/** Each failure of some runs, with the start of its message. */
export function failuresOf(reports) {
  return filesOf(reports)
    .filter((file) => file.status === 'failed')
    .flatMap((file) => {
      const tests = file.assertionResults.filter((it) => it.status === 'failed');
      const reasons = tests.map((it) => `${it.fullName}\n${it.failureMessages.join('\n')}`);
      return (reasons.length > 0 ? reasons : [file.message]).map(
        (reason) => `FAILED ${relative(root, file.name)}: ${reason.slice(0, MESSAGE_LENGTH)}`,
      );
    });
}

function filesOf(reports) {
  return reports.flatMap(
    (report) => JSON.parse(readFileSync(join(REPORTS, `${report}.json`), 'utf8')).testResults,
  );
}
