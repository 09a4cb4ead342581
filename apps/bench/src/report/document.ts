import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { format, resolveConfig } from 'prettier';
import { ROOT } from '../paths.js';
import { drawChart } from './chart.js';
import type { Section } from './section.js';
import { kindsTable, peerWinsOf, summaryTable, targetTable } from './verdict.js';

export interface Run {
  readonly command: string;
  readonly machine: string;
  readonly versions: string;
  readonly sections: readonly Section[];
}

const NODE_MAJOR = process.versions.node.split('.')[0]!;
// All three are in docs/.
const PAGE = 'performance.md';
const CHART = 'benchmark.svg';
const RESULTS = `benchmark/node-${NODE_MAJOR}.md`;
const SUMMARY = /(?<=<!-- results:start -->)[^]*(?=<!-- results:end -->)/;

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

function resultsOf({ command, machine, versions, sections }: Run): string {
  return [
    `# Benchmark results on Node ${NODE_MAJOR}`,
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

function summaryOf({ command, machine, sections }: Run): string {
  return [
    `![Bar charts of the table below, with every peer](${CHART})`,
    markdownTable(summaryTable(sections), '---'),
    `Measured by \`${command}\` on ${machine}. [The full tables](${RESULTS}) have every peer and setting.`,
    ...kindsUnder('###', sections),
    '### Where a peer wins',
    markdownList(peerWinsOf(sections)),
  ].join('\n\n');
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
export async function readPage(): Promise<string> {
  const page = await readFile(join(ROOT, 'docs', PAGE), 'utf8');
  if (SUMMARY.test(page)) return page;
  throw new Error(`docs/${PAGE} needs the markers <!-- results:start --> and <!-- results:end -->`);
}

/** Writes the full tables, and gives the file's path. */
export function writeResults(run: Run): Promise<string> {
  return writeDoc(RESULTS, resultsOf(run));
}

/** Replaces the summary on the performance page and its chart, and gives their paths. */
export async function writeSummary(run: Run): Promise<string[]> {
  const page = (await readPage()).replace(SUMMARY, () => `\n\n${summaryOf(run)}\n\n`);
  const panels = run.sections.flatMap((section) => section.panels ?? []);
  return Promise.all([writeDoc(PAGE, page), writeDoc(CHART, drawChart(panels, run.machine))]);
}
