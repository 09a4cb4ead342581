import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { format, resolveConfig } from 'prettier';
import { ROOT } from '../paths.js';
import type { Store } from '../rig/servers.js';
import { drawChart } from './chart.js';
import type { Section } from './section.js';
import { kindsTable, peerWinsOf, summaryTable, targetTable } from './verdict.js';

/** What one run found on one store. */
export interface Run {
  readonly store: Store;
  readonly command: string;
  readonly machine: string;
  readonly versions: string;
  readonly sections: readonly Section[];
}

const NODE_MAJOR = process.versions.node.split('.')[0]!;
// This and the files below are in docs/.
const PAGE = 'performance.md';

interface Report {
  readonly title: string;
  readonly results: string;
  /** The name in the two comments between which the page has the summary. */
  readonly marker: string;
  readonly chart?: string;
}

/** Each store has its own, so that all figures of a report come from the run that it names. */
const REPORTS: Record<Store, Report> = {
  redis: {
    title: 'Benchmark results',
    results: `benchmark/node-${NODE_MAJOR}.md`,
    marker: 'results',
    chart: 'benchmark.svg',
  },
  postgres: {
    title: 'PostgreSQL benchmark results',
    results: `benchmark/postgres-node-${NODE_MAJOR}.md`,
    marker: 'postgres-results',
  },
};

function markersOf(store: Store): [string, string] {
  const { marker } = REPORTS[store];
  return [`<!-- ${marker}:start -->`, `<!-- ${marker}:end -->`];
}

function summaryPattern(store: Store): RegExp {
  const [start, end] = markersOf(store);
  return new RegExp(`(?<=${start})[^]*(?=${end})`);
}

function markdownTable([header, ...rows]: Section['table'], alignment: string): string {
  const rule = header!.map((_, column) => (column === 0 ? '---' : alignment));
  return [header!, rule, ...rows].map((cells) => `| ${cells.join(' | ')} |`).join('\n');
}

function markdownList(items: readonly string[]): string {
  return items.map((item) => `- ${item}`).join('\n');
}

/** Nothing, if none of its rows ran. */
function kindsUnder(heading: string, sections: readonly Section[]): string[] {
  const table = kindsTable(sections);
  const note = 'Rates are calls a second. "Slower" is the slower of the service and the decorator.';
  return table.length > 1
    ? [`${heading} Every kind of lock`, note, markdownTable(table, '---')]
    : [];
}

function resultsOf({ store, command, machine, versions, sections }: Run): string {
  return [
    `# ${REPORTS[store].title} on Node ${NODE_MAJOR}`,
    `The benchmark writes this file. [Performance](../${PAGE}) gives the method.`,
    markdownList([`Command: \`${command}\``, `Machine: ${machine}`, `Versions: ${versions}`]),
    '## Summary',
    markdownTable(summaryTable(sections), '---'),
    ...kindsUnder('##', sections),
    '## Targets',
    markdownTable(targetTable(sections), '---'),
    ...sections.flatMap(({ title, method, table }) => [
      `## ${title}`,
      method,
      markdownTable(table, '--:'),
    ]),
  ].join('\n\n');
}

function summaryOf({ store, command, machine, sections }: Run): string {
  const { results, chart } = REPORTS[store];
  return [
    ...(chart ? [`![Bar charts of the table below, with every peer](${chart})`] : []),
    markdownTable(summaryTable(sections), '---'),
    `Measured by \`${command}\` on ${machine}. [The full tables](${results}) have every peer and setting.`,
    ...kindsUnder('###', sections),
    '### Where a peer wins',
    markdownList(peerWinsOf(sections)),
  ].join('\n\n');
}

/** The page with this run's summary. The other store's stays as it is. */
export function withSummary(page: string, run: Run): string {
  return page.replace(summaryPattern(run.store), () => `\n\n${summaryOf(run)}\n\n`);
}

/** Writes a file in docs/, and gives its path from the root. */
async function writeDoc(name: string, text: string): Promise<string> {
  const filepath = join(ROOT, 'docs', name);
  const options = { ...(await resolveConfig(filepath)), filepath };
  await mkdir(dirname(filepath), { recursive: true });
  await writeFile(filepath, name.endsWith('.md') ? await format(text, options) : text);
  return `docs/${name}`;
}

/** Also called before a run, so that a page without its markers does not waste one. */
export async function readPage(store: Store): Promise<string> {
  const page = await readFile(join(ROOT, 'docs', PAGE), 'utf8');
  if (summaryPattern(store).test(page)) return page;
  throw new Error(`docs/${PAGE} needs the markers ${markersOf(store).join(' and ')}`);
}

/** Writes the full tables, and gives the file's path. */
export function writeResults(run: Run): Promise<string> {
  return writeDoc(REPORTS[run.store].results, resultsOf(run));
}

/** Replaces the summary on the performance page and its chart, and gives their paths. */
export async function writeSummary(run: Run): Promise<string[]> {
  const page = await writeDoc(PAGE, withSummary(await readPage(run.store), run));
  const { chart } = REPORTS[run.store];
  if (!chart) return [page];
  const panels = run.sections.flatMap((section) => section.panels ?? []);
  return [page, await writeDoc(chart, drawChart(panels, run.machine))];
}
