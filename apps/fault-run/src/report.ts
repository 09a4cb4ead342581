import type { Verdict, Violation } from './checker/check.js';
import { total, type Figures, type Tally } from './checker/figures.js';

export function formatCount(count: number): string {
  return count.toLocaleString('en-US');
}

export function describeFigures(figures: Figures): string {
  const { seconds, grants, reentries, countDowns, updates, lateWrites, faults } = figures;
  const { passes, holdsAfterLoss, adoptions, repeatedTicks } = figures;
  return [
    `  time        ${seconds} s`,
    `  grants      ${describeTally(grants)}`,
    `  of those    ${formatCount(adoptions)} adoptions, ${formatCount(repeatedTicks)} further attempts at a tick`,
    `  in memory   ${describeTally(passes)}`,
    `  forced open ${describeTally(holdsAfterLoss)}`,
    `  besides     ${formatCount(reentries)} re-entries, ${formatCount(countDowns)} count-downs`,
    `  not awaited ${describeTally(figures.unawaitedCalls)}`,
    `  finished    in a shutdown, ${describeTally(figures.finishedInShutdown)}`,
    `  updates     ${formatCount(updates)}, and ${formatCount(lateWrites)} by holders lost or killed in mid-write`,
    `  faults      ${describeTally(faults)}`,
    `  rejections  ${describeTally(figures.rejections)}`,
  ].join('\n');
}

/** The first `shown` violations of each check, with the history that shows them. */
export function describeViolations({ violations }: Verdict, shown: number): string {
  const checks = new Set(violations.map(({ check }) => check));
  return Array.from(checks, (name) => {
    const found = violations.filter(({ check }) => check === name);
    const heading = `  ${name}: ${formatCount(found.length)} found`;
    return [heading, ...found.slice(0, shown).map(describeViolation)].join('\n');
  }).join('\n');
}

function describeViolation({ message, entries }: Violation): string {
  const lines = entries.map(
    ({ at, by, type, ...rest }) =>
      `    ${at.toFixed(3).padStart(12)}  ${by.padEnd(9)} ${type.padEnd(9)} ${JSON.stringify(rest)}`,
  );
  return [`    ${message}`, ...lines].join('\n');
}

function describeTally(tally: Tally): string {
  const parts = Object.keys(tally)
    .sort()
    .map((label) => `${label} ${formatCount(tally[label]!)}`);
  return parts.length === 0 ? 'none' : `${formatCount(total(tally))}: ${parts.join(', ')}`;
}
