import type { Timeline } from './timeline.js';

const CLIENT_ID = /([\w-]+\/\d+@[^:\s]*):/g;

export type Cases = Record<string, number>;

export interface Failure {
  readonly check: string;
  readonly message: string;
}

/** What one run has to say: its first failure, and on request a line for all that happened. */
export class Report {
  failure: Failure | undefined;
  readonly trace: string[] = [];
  /** How often it came to each of the cases that a workload is there to bring about. */
  readonly cases: Cases = {};
  /** Client ids are random, so the trace has these names in their place. */
  readonly names = new Map<string, string>();
  /** Absent unless the run is traced, so that `log?.(…)` builds no text. */
  readonly log: ((who: string, what: string) => void) | undefined;

  constructor(timeline: Timeline, isTraced: boolean) {
    if (!isTraced) return;
    this.log = (who, what) => {
      if (this.failure) return;
      const text = what.replace(CLIENT_ID, (_, id: string) => `${this.names.get(id) ?? 'ticket'}#`);
      this.trace.push(`${timeline.now.toFixed(2).padStart(9)}  ${who.padEnd(8)} ${text}`);
    };
  }

  count(label: string): void {
    this.cases[label] = (this.cases[label] ?? 0) + 1;
  }

  fail(check: string, message: string): void {
    this.log?.('FAILED', `${check}: ${message}`);
    this.failure ??= { check, message };
  }
}

/** Like JSON, but short, and with `Infinity` in it. */
export function show(value: unknown): string {
  if (typeof value === 'number') return String(Math.round(value * 100) / 100);
  if (typeof value !== 'object' || value === null || value instanceof Error) return String(value);
  const fields = Object.entries(value).filter(([, it]) => it !== undefined);
  return `{${fields.map(([key, it]) => `${key}: ${show(it)}`).join(', ')}}`;
}
