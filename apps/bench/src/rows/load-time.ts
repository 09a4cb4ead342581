import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { IOREDIS, PREVIOUS, REDIS_SEMAPHORE, RLOCK, type Contender } from '../contenders.js';
import { PEERS, ROOT, WORKER_BUILD } from '../paths.js';
import { stackTables } from '../report/section.js';
import { shuffledRounds } from '../stats.js';
import type { RequireCost } from '../worker/time-require.js';
import { Comparison, only, type Column, type Metric } from './comparison.js';
import type { Row } from './row.js';

const NEST = ['reflect-metadata', 'rxjs', '@nestjs/common', '@nestjs/core'];
const TIME: Metric<RequireCost> = { unit: 'Time to load, ms', better: 'lower', of: (s) => s.ms };
/** A library that loads ioredis only when it connects has put that cost off, and not saved it. */
const IOREDIS_AFTER: Column<RequireCost> = {
  header: 'ioredis afterwards',
  cell: ({ samples }) => (samples[0]!.hasIoredis ? 'loaded' : 'not loaded'),
};

/** The folder to resolve from, and the name of the package. */
function packageOf(contender: Contender): [string, string] {
  if (contender === IOREDIS) return [ROOT, 'ioredis'];
  if (contender.role === 'peer') return [PEERS, contender.label];
  return [contender === PREVIOUS ? process.env.LAST_RELEASE_FOLDER! : ROOT, 'nestjs-rlock'];
}

async function timeRequire(contender: Contender, withIoredis: boolean): Promise<RequireCost> {
  const earlier = withIoredis ? [...NEST, 'ioredis'] : NEST;
  const args = [join(WORKER_BUILD, 'time-require.js'), ...packageOf(contender), ...earlier];
  const cost: RequireCost = JSON.parse((await promisify(execFile)(process.execPath, args)).stdout);
  if (cost.hadIoredis === withIoredis) return cost;
  throw new Error(`ioredis was ${withIoredis ? 'not ' : ''}loaded before ${contender.label}`);
}

async function compare(
  contenders: readonly Contender[],
  rounds: number,
  withIoredis: boolean,
): Promise<{ setting: string; results: Comparison<RequireCost> }> {
  const field = contenders
    .filter((contender) => !(withIoredis && contender === IOREDIS))
    .map((contender) => ({ contender, label: contender.label }));
  // So that no measured process is the first to read the files from disk.
  for (const { contender } of field) await timeRequire(contender, withIoredis);
  const series = await shuffledRounds(field, rounds, (it) =>
    timeRequire(it.contender, withIoredis),
  );
  const setting = withIoredis ? 'after Nest and ioredis' : 'after Nest';
  return { setting, results: new Comparison(series) };
}

export const loadTime: Row = {
  id: 'load',
  title: 'Loading the package',
  contenders: [RLOCK, PREVIOUS, REDIS_SEMAPHORE, IOREDIS],
  async run(stage) {
    const { rounds } = stage.plan({ rounds: 9, sliceMs: 0 });
    const both = [
      await compare(stage.contenders, rounds, false),
      await compare(stage.contenders, rounds, true),
    ];
    return {
      method:
        `The time of one \`require\` in a fresh process that has loaded ${NEST.join(', ')}. ` +
        `redis-semaphore leaves it to the app to load ioredis. Rounds: ${rounds}.`,
      table: stackTables(
        'When',
        both.map(({ setting, results }) => [
          setting,
          results.table(...results.pairedColumns(TIME), IOREDIS_AFTER),
        ]),
      ),
      targets: both.map(({ setting, results }) =>
        results.target(
          `At most a third of the last release's time, ${setting}`,
          TIME,
          only(PREVIOUS),
          1 / 3,
        ),
      ),
      headlines: both.map(({ setting, results }) => ({
        ...results.headline(TIME, ' ms'),
        aspect: setting,
      })),
      peerWins: both.flatMap(({ setting, results }) =>
        results.peerWins({ ...TIME, unit: `Time ${setting}, ms` }),
      ),
    };
  },
};
