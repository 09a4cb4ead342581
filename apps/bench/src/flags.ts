import { parseArgs } from 'node:util';
import { PEER_IDS } from './contenders.js';
import { STORES } from './rig/servers.js';
import { FURTHER_POSTGRES_ROWS, FURTHER_ROWS, MAIN_ROWS, ROWS } from './rows/index.js';
import { KIND_ROWS } from './rows/kinds.js';
import { storeOf, type Row } from './rows/row.js';

export interface Flags {
  readonly help: boolean;
  readonly rows: readonly string[];
  readonly peers: readonly string[];
  readonly rounds: number | undefined;
  readonly sliceMs: number | undefined;
  readonly profile: boolean;
  readonly save: boolean;
  readonly write: boolean;
}

const idsOf = (rows: readonly Row[]): string[] => rows.map(({ id }) => id);
const GROUPS: Record<string, readonly Row[]> = {
  kinds: KIND_ROWS,
  'pg-further': FURTHER_POSTGRES_ROWS,
};
const MAX_ROUNDS = 1000;
const MAX_SLICE_MS = 60_000;

export const USAGE = `Usage: npm run bench -- [flags]

  --only <rows>    Default: ${idsOf(MAIN_ROWS).join(', ')}
  --all            Also the rows ${idsOf(FURTHER_ROWS).join(', ')}
                   For --only, "kinds" means ${idsOf(KIND_ROWS).join(', ')}
                   and "pg-further" means ${idsOf(FURTHER_POSTGRES_ROWS).join(', ')}
  --store <name>   Only the rows on ${STORES.join(' or on ')}
  --peers <names>  ${PEER_IDS.join(', ')}, or none
  --rounds <n>     Slices for each contender, 1 to ${MAX_ROUNDS}. Each row has its own default.
  --slice <ms>     The length of a slice, 1 to ${MAX_SLICE_MS}. Each row has its own default.
  --profile        Save and summarise a CPU profile of nestjs-rlock's worker in each row
  --save           Write the full tables to docs/benchmark/node-<major version>.md,
                   and those of PostgreSQL to postgres-node-<major version>.md beside it
  --write          The same, and update the summary in docs/performance.md and its chart.
                   A store whose rows did not run keeps its figures.

Lists are separated by commas.`;

function readList(flag: string, text: string | undefined, known: string[]): string[] {
  const chosen = text?.split(',').map((item) => item.trim()) ?? known;
  const unknown = chosen.find((item) => !known.includes(item));
  if (unknown === undefined) return chosen;
  throw new Error(`--${flag} does not know "${unknown}". Choose from: ${known.join(', ')}`);
}

function readRows(text: string | undefined): string[] {
  const chosen = readList('only', text, [...idsOf(ROWS), ...Object.keys(GROUPS)]);
  return [...new Set(chosen.flatMap((id) => (GROUPS[id] ? idsOf(GROUPS[id]) : id)))];
}

function keepStore(text: string | undefined, ids: string[]): string[] {
  const stores = readList('store', text, [...STORES]);
  const kept = ROWS.filter((row) => ids.includes(row.id) && stores.includes(storeOf(row)));
  if (kept.length === 0) throw new Error(`None of the chosen rows runs on ${text}`);
  return idsOf(kept);
}

function readCount(flag: string, text: string | undefined, most: number): number | undefined {
  if (text === undefined) return undefined;
  const count = Number(text);
  if (Number.isInteger(count) && count >= 1 && count <= most) return count;
  throw new Error(`--${flag} takes a whole number from 1 to ${most}, not "${text}"`);
}

export function readFlags(args: string[]): Flags {
  const { values } = parseArgs({
    args,
    options: {
      help: { type: 'boolean', short: 'h', default: false },
      only: { type: 'string' },
      all: { type: 'boolean', default: false },
      store: { type: 'string' },
      peers: { type: 'string' },
      rounds: { type: 'string' },
      slice: { type: 'string' },
      profile: { type: 'boolean', default: false },
      save: { type: 'boolean', default: false },
      write: { type: 'boolean', default: false },
    },
  });
  if (values.write && (values.only || values.peers || values.profile)) {
    throw new Error(
      "--write replaces all of a store's results, so it takes no --only, --peers or --profile",
    );
  }
  if (values.all && values.only) throw new Error('Give either --all or --only');
  const rows = values.all || values.only !== undefined ? readRows(values.only) : idsOf(MAIN_ROWS);
  return {
    help: values.help,
    rows: keepStore(values.store, rows),
    peers: readList('peers', values.peers, [...PEER_IDS, 'none']),
    rounds: readCount('rounds', values.rounds, MAX_ROUNDS),
    sliceMs: readCount('slice', values.slice, MAX_SLICE_MS),
    profile: values.profile,
    save: values.save || values.write,
    write: values.write,
  };
}
