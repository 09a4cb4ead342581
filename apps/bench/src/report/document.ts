import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { format, resolveConfig } from 'prettier';
import { ROOT } from '../paths.js';
import { drawChart } from './chart.js';
import type { Section } from './section.js';
import { peerWinsOf, targetTable } from './verdict.js';

export interface Run {
  readonly command: string;
  readonly machine: string;
  readonly versions: string;
  readonly sections: readonly Section[];
}

const PAGE = join(ROOT, 'docs', 'performance.md');
const CHART = join(ROOT, 'docs', 'benchmark.svg');
const RESULTS = /(?<=<!-- results:start -->)[^]*(?=<!-- results:end -->)/;

function markdownTable([header, ...rows]: Section['table'], alignment: string): string {
  const rule = header!.map((_, column) => (column === 0 ? '---' : alignment));
  return [header!, rule, ...rows].map((cells) => `| ${cells.join(' | ')} |`).join('\n');
}

function markdownOf({ command, machine, versions, sections }: Run): string {
  return [
    '![Bar charts of the main tables below](benchmark.svg)',
    `- Command: \`${command}\`\n- Machine: ${machine}\n- Versions: ${versions}`,
    '### Targets',
    markdownTable(targetTable(sections), '---'),
    '### Where a peer wins',
    peerWinsOf(sections)
      .map((win) => `- ${win}`)
      .join('\n'),
    ...sections.flatMap(({ title, method, table }) => [
      `### ${title}`,
      method,
      markdownTable(table, '--:'),
    ]),
  ].join('\n\n');
}

/** Also called before a run, so that a page without its markers does not waste one. */
export async function readPage(): Promise<string> {
  const page = await readFile(PAGE, 'utf8');
  if (RESULTS.test(page)) return page;
  throw new Error(`${PAGE} needs the markers <!-- results:start --> and <!-- results:end -->`);
}

export async function writeDocs(run: Run): Promise<void> {
  const page = (await readPage()).replace(RESULTS, () => `\n\n${markdownOf(run)}\n\n`);
  await writeFile(PAGE, await format(page, { ...(await resolveConfig(PAGE)), filepath: PAGE }));
  const panels = run.sections.flatMap((section) => section.panels ?? []);
  await writeFile(CHART, drawChart(panels, run.machine));
}
