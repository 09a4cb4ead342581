import { buildRelease, LAST_RELEASE } from '#scripts/releases';
import { PREVIOUS, REDISSON, type Contender } from './contenders.js';
import { readFlags, USAGE, type Flags } from './flags.js';
import { readPage, writeResults, writeSummary, type Run } from './report/document.js';
import { describeMachine, describeVersions } from './report/environment.js';
import type { Section } from './report/section.js';
import { printSection, printVerdict } from './report/terminal.js';
import { postgresVersion } from './rig/postgres.js';
import { buildRedisson, compileWorkers, installPeers } from './rig/prepare.js';
import { redisVersion, type Store } from './rig/servers.js';
import { Stage } from './rig/stage.js';
import { Worker } from './rig/worker.js';
import { ROWS } from './rows/index.js';
import { storeOf, type Row } from './rows/row.js';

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
    store: storeOf(row),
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

/** Runs the rows of one store, and leaves out those that fail. */
async function runStore(
  store: Store,
  rows: readonly Row[],
  ready: Set<Contender>,
  flags: Flags,
): Promise<Omit<Run, 'command'>> {
  const contenders = rows.flatMap((row) => row.contenders).filter((one) => ready.has(one));
  const machine = describeMachine(await (store === 'redis' ? redisVersion() : postgresVersion()));
  console.log(`\n${machine}`);

  const jvm = contenders.includes(REDISSON) ? new Worker(REDISSON) : undefined;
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
  return { store, machine, versions: describeVersions(store, contenders), sections };
}

async function main(args: string[]): Promise<void> {
  const flags = readFlags(args);
  if (flags.help) return console.log(USAGE);
  const rows = ROWS.filter(({ id }) => flags.rows.includes(id));
  const stores = [...new Set(rows.map(storeOf))];
  if (flags.write) await Promise.all(stores.map(readPage));
  const ready = await prepare(rows, flags);

  const command = `npm run bench -- ${args.join(' ')}`;
  const runs: Run[] = [];
  for (const store of stores) {
    const own = rows.filter((row) => storeOf(row) === store);
    runs.push({ command, ...(await runStore(store, own, ready, flags)) });
  }
  console.log(`\nTook ${Math.round(process.uptime())} s.`);

  const failed = rows.length - runs.flatMap(({ sections }) => sections).length;
  if (failed > 0) throw new Error(`${failed} of ${rows.length} rows failed. Nothing was written.`);
  if (!flags.save) return;
  for (const run of runs) {
    const written = [await writeResults(run), ...(flags.write ? await writeSummary(run) : [])];
    console.log(`Wrote ${written.join(', ')}.`);
  }
}

await main(process.argv.slice(2)).catch(report);
