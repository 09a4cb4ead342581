import { buildRelease, LAST_RELEASE } from '#scripts/releases';
import { PREVIOUS, REDISSON, type Contender } from './contenders.js';
import { readFlags, USAGE, type Flags } from './flags.js';
import { readPage, writeResults, writeSummary } from './report/document.js';
import { describeMachine, describeVersions } from './report/environment.js';
import type { Section } from './report/section.js';
import { printSection, printVerdict } from './report/terminal.js';
import { buildRedisson, compileWorkers, installPeers } from './rig/prepare.js';
import { redisVersion } from './rig/servers.js';
import { Stage } from './rig/stage.js';
import { Worker } from './rig/worker.js';
import { ROWS } from './rows/index.js';
import type { Row } from './rows/row.js';

/** Installs and builds what the chosen contenders need, and gives those that can run. */
async function prepare(rows: readonly Row[], { peers }: Flags): Promise<Set<Contender>> {
  const chosen = rows
    .flatMap(({ contenders }) => contenders)
    .filter(({ id, role }) => role === 'ours' || peers.includes(id));
  const ready = new Set(chosen);
  compileWorkers();
  if (chosen.some(({ role }) => role === 'peer')) installPeers();
  // Workers inherit the environment.
  if (chosen.some(({ id }) => id === PREVIOUS.id)) {
    process.env.LAST_RELEASE_FOLDER = await buildRelease(LAST_RELEASE);
  }
  if (ready.has(REDISSON) && !buildRedisson()) {
    console.log('Redisson is left out: it needs java (17 or later) and mvn on PATH.');
    ready.delete(REDISSON);
  }
  return ready;
}

async function runRow(
  row: Row,
  ready: Set<Contender>,
  flags: Flags,
  jvm?: Worker,
): Promise<Section> {
  await using stage = await Stage.open({
    ...flags,
    row: row.id,
    topology: row.topology ?? 'single',
    kind: row.kind ?? {},
    jvm: row.contenders.includes(REDISSON) ? jvm : undefined,
    contenders: row.contenders.filter((contender) => ready.has(contender)),
  });
  return { title: row.title, ...(await row.run(stage)) };
}

function report(error: unknown): void {
  console.error(error instanceof Error ? error.message : error);
  process.exitCode = 1;
}

async function main(args: string[]): Promise<void> {
  const flags = readFlags(args);
  if (flags.help) return console.log(USAGE);
  if (flags.write) await readPage();
  const rows = ROWS.filter(({ id }) => flags.rows.includes(id));
  const ready = await prepare(rows, flags);
  const machine = describeMachine(await redisVersion());
  console.log(machine);

  const jvm = ready.has(REDISSON) ? new Worker(REDISSON) : undefined;
  const sections: Section[] = [];
  for (const row of rows) {
    console.log(`\n[${Math.round(process.uptime())} s] ${row.title} (${row.id})`);
    // One row's failure does not cost the others their figures.
    const section = await runRow(row, ready, flags, jvm).catch(report);
    if (!section) continue;
    printSection(section);
    sections.push(section);
  }
  await jvm?.stop();
  printVerdict(sections);
  console.log(`\nTook ${Math.round(process.uptime())} s.`);

  const failed = rows.length - sections.length;
  if (failed > 0) throw new Error(`${failed} of ${rows.length} rows failed. Nothing was written.`);
  if (!flags.save) return;
  const command = `npm run bench -- ${args.join(' ')}`;
  const run = { command, machine, versions: describeVersions(ready), sections };
  const written = [await writeResults(run), ...(flags.write ? await writeSummary(run) : [])];
  console.log(`Wrote ${written.join(', ')}.`);
}

await main(process.argv.slice(2)).catch(report);
