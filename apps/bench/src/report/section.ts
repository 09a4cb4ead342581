import type { Contender } from '../contenders.js';

export interface Target {
  readonly goal: string;
  readonly reached: string;
  readonly met: boolean;
}

export interface Bar {
  readonly label: string;
  readonly role: Contender['role'];
  readonly value: number;
  readonly text: string;
}

export interface Panel {
  readonly title: string;
  readonly unit: string;
  readonly better: 'higher' | 'lower';
  readonly bars: readonly Bar[];
}

/** A line of the summary table. A cell is empty where there is nothing to compare with. */
export interface Headline {
  /** What is measured, where a row has more than one line. */
  readonly aspect?: string;
  readonly ours: string;
  readonly bestPeer?: string;
  readonly toPeer?: string;
  readonly toFloor?: string;
}

/** A line of the table that has every kind of lock. */
export interface KindLine {
  /** Which decorator it is about, where a row has more than one. */
  readonly aspect?: string;
  readonly callers: string;
  readonly service: string;
  readonly decorator?: string;
  readonly bestPeer?: string;
  /** The slower of the service and the decorator, divided by the best peer. */
  readonly toPeer?: number;
  /** The same, divided by the same work with no lock. */
  readonly toNoLock?: number;
  /** The service divided by our plain lock on the same load. */
  readonly toPlainLock?: number;
  /** The service divided by the last release. */
  readonly toLastRelease?: number;
}

/** What one row of the benchmark found. */
export interface Findings {
  /** A sentence or two on what was run. */
  readonly method: string;
  /** The first line is the header. */
  readonly table: readonly (readonly string[])[];
  /** A target is `undefined` when the peer that it names did not run. */
  readonly targets: readonly (Target | undefined)[];
  readonly headlines?: readonly Headline[];
  readonly kindLines?: readonly KindLine[];
  readonly peerWins?: readonly string[];
  readonly panels?: readonly Panel[];
}

export interface Section extends Findings {
  readonly title: string;
}

/** Joins tables that have the same header. A new second column says which one a line is from. */
export function stackTables(
  header: string,
  parts: readonly (readonly [name: string, table: Findings['table']])[],
): string[][] {
  const insert = (cell: string, line: readonly string[]): string[] => line.toSpliced(1, 0, cell);
  return [
    insert(header, parts[0]![1][0]!),
    ...parts.flatMap(([name, table]) => table.slice(1).map((line) => insert(name, line))),
  ];
}
