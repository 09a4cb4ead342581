import { closeSync, openSync, readdirSync, readFileSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import type { Entry, Fact } from './entries.js';

const SUFFIX = '.jsonl';

/** One process's part of the history. Nothing is buffered, so SIGKILL loses none of it. */
export class Journal {
  private readonly file: number;
  private ids = 0;

  constructor(
    directory: string,
    private readonly author: string,
    /** `process.hrtime.bigint()` at the start of the run. */
    private readonly origin: bigint,
  ) {
    this.file = openSync(join(directory, author + SUFFIX), 'a');
  }

  now(): number {
    return Number((process.hrtime.bigint() - this.origin) / 1000n) / 1000;
  }

  /** Unique in the run. */
  nextId(): string {
    return `${this.author}#${++this.ids}`;
  }

  record(fact: Fact, at = this.now()): void {
    writeSync(this.file, `${JSON.stringify({ at, by: this.author, ...fact })}\n`);
  }

  close(): void {
    closeSync(this.file);
  }
}

/** Parses the whole lines of a file. A process that was killed in a write may leave half of one. */
export function readLines<Line>(path: string): Line[] {
  const lines = readFileSync(path, 'utf8').split('\n').slice(0, -1);
  return lines.map((line) => JSON.parse(line) as Line);
}

export function readJournals(directory: string): Entry[] {
  return readdirSync(directory)
    .filter((file) => file.endsWith(SUFFIX))
    .flatMap((file) => readLines<Entry>(join(directory, file)))
    .sort((a, b) => a.at - b.at);
}
