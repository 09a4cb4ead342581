import type { Shop } from '../launch/shop.js';
import { STRATEGIES } from '../vouchers/voucher.js';
import type { Plan } from './plan.js';
import { percentile, Rush, type Report } from './rush.js';

const ROUNDS = 3;
/** Each replica needs thousands of orders before its code is optimised. */
const WARM_UP_ROUNDS = 2;
const WORK_MS = [0, 5];

export interface Row extends Pick<Plan, 'strategy' | 'workMs'> {
  reports: Report[];
}

/** Every strategy in turn, round after round, with one click and one voucher for each user. */
export async function compare(
  shop: Shop,
  given: Plan,
  tell: (news: string) => void,
): Promise<Row[]> {
  const sell = async ({ strategy, workMs }: Row): Promise<Report> => {
    const plan = { ...given, strategy, workMs, clicks: 1, stock: given.users };
    return (await Rush.prepare(shop, plan)).run();
  };
  const rows = WORK_MS.flatMap((workMs) =>
    STRATEGIES.map((strategy): Row => ({ strategy, workMs, reports: [] })),
  );

  tell('Warming up');
  for (let round = 1; round <= WARM_UP_ROUNDS; round++) {
    for (const row of rows.filter(({ workMs }) => workMs === 0)) await sell(row);
  }
  for (let round = 1; round <= ROUNDS; round++) {
    tell(`Round ${round} of ${ROUNDS}`);
    for (const row of rows) row.reports.push(await sell(row));
  }
  return rows;
}

/** Medians over the rounds, as a Markdown table. */
export function tableOf(rows: readonly Row[]): string {
  const header = ['Strategy', 'Work', 'Orders a second', 'Range', 'Median wait', 'p99 wait'];
  const body = rows.map(({ strategy, workMs, reports }) => {
    const of = (figure: 'ordersPerSecond' | 'medianMs' | 'p99Ms', percent = 50): number =>
      percentile(
        reports.map((report) => report[figure]),
        percent,
      );
    return [
      strategy,
      `${workMs} ms`,
      `${of('ordersPerSecond')}`,
      `${of('ordersPerSecond', 1)} to ${of('ordersPerSecond', 100)}`,
      `${of('medianMs')} ms`,
      `${of('p99Ms')} ms`,
    ];
  });
  return [header, header.map(() => '-'.repeat(15)), ...body]
    .map((cells) => `| ${cells.map((cell) => cell.padEnd(15)).join(' | ')} |`)
    .join('\n');
}
