import type { Section } from './section.js';
import { kindsTable, peerWinsOf, summaryTable, targetTable } from './verdict.js';

function aligned(table: Section['table'], leftColumns: number): string {
  const width = (column: number): number => Math.max(...table.map((row) => row[column]!.length));
  const pad = (cell: string, column: number): string =>
    column < leftColumns ? cell.padEnd(width(column)) : cell.padStart(width(column));
  return table.map((row) => `  ${row.map(pad).join('  ')}`.trimEnd()).join('\n');
}

export function printSection({ method, table }: Section): void {
  console.log(`${method}\n${aligned(table, 1)}`);
}

export function printVerdict(sections: readonly Section[]): void {
  const summary = summaryTable(sections);
  if (summary.length > 1) console.log(`\nSummary\n${aligned(summary, Infinity)}`);
  const kinds = kindsTable(sections);
  if (kinds.length > 1) console.log(`\nEvery kind of lock\n${aligned(kinds, Infinity)}`);
  const targets = targetTable(sections);
  if (targets.length > 1) console.log(`\nTargets\n${aligned(targets, Infinity)}`);
  console.log(`\nWhere a peer wins\n  ${peerWinsOf(sections).join('\n  ')}`);
}
