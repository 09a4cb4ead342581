import { NO_LOCK, POSTGRES_FLOOR, RLOCK, VERROU_POSTGRES } from '../contenders.js';
import { figure } from '../report/figures.js';
import type { Target } from '../report/section.js';
import type { Plan, Stage } from '../rig/stage.js';
import { anyNodePeer, type Comparison, type Metric } from './comparison.js';
import * as free from './free-locks.js';
import * as hot from './hot-key.js';
import { SLOW_DISTINCT } from './kinds.js';
import type { Row } from './row.js';

const FIELD = [RLOCK, VERROU_POSTGRES];
/** 256 callers on a pool of ten finish only a few waves of calls in a slice. */
const CROWD_PLAN: Plan = { rounds: 9, sliceMs: 500 };

function lead<Sample>(
  results: Comparison<Sample>,
  rate: Metric<Sample>,
  factor: number,
): Target | undefined {
  return results.target(`At least ${factor}× Verrou's rate`, rate, anyNodePeer, factor);
}

async function describeLink({ servers }: Stage): Promise<string> {
  const took = figure(await servers.pingMs());
  return `A proxy holds back each reply to the lock client, so that \`SELECT 1\` takes ${took} ms.`;
}

export const oneCaller: Row = {
  id: 'pg-single',
  title: 'PostgreSQL, one caller',
  store: 'postgres',
  contenders: [...FIELD, POSTGRES_FLOOR],
  async run(stage) {
    const plan = { rounds: 21, sliceMs: 100 };
    const { results, findings } = await free.compare(stage, { callers: 1 }, plan);
    return { ...findings, targets: [lead(results, free.RATE, 1)] };
  },
};

export const distinctKeys: Row = {
  id: 'pg-distinct',
  title: 'PostgreSQL, 256 distinct keys',
  store: 'postgres',
  contenders: FIELD,
  async run(stage) {
    const { results, findings } = await free.compare(stage, SLOW_DISTINCT, CROWD_PLAN);
    return { ...findings, targets: [lead(results, free.RATE, 2)] };
  },
};

function hotRow(id: string, title: string, processes: number): Row {
  return {
    id,
    title,
    store: 'postgres',
    contenders: [...FIELD, NO_LOCK],
    async run(stage) {
      const { results, findings } = await hot.compare(stage, title, hot.LONG_SLICES, processes);
      return {
        ...findings,
        targets: [
          lead(results, hot.RATE, 2),
          hot.starvationTarget(results, stage.plan(hot.LONG_SLICES)),
          ...(processes > 1 ? [hot.shareTarget(results)] : []),
        ],
        headlines: [...findings.headlines!, hot.waitHeadline(results)],
      };
    },
  };
}

export const hotKey = hotRow('pg-hot', 'PostgreSQL, hot key, 64 callers in one process', 1);
export const sharedHotKey = hotRow('pg-hot-shared', 'PostgreSQL, hot key, 4 processes of 16', 4);

export const slowLink: Row = {
  id: 'pg-link',
  title: 'PostgreSQL, 256 distinct keys, 1 ms of delay',
  store: 'postgres',
  topology: 'slow-link',
  contenders: FIELD,
  async run(stage) {
    const link = await describeLink(stage);
    const { findings } = await free.compare(stage, SLOW_DISTINCT, CROWD_PLAN);
    return { ...findings, method: `${link} ${findings.method}`, targets: [] };
  },
};

export const distantHotKey: Row = {
  id: 'pg-hot-link',
  title: 'PostgreSQL, hot key, 1 ms of delay',
  store: 'postgres',
  topology: 'slow-link',
  contenders: [...FIELD, NO_LOCK],
  async run(stage) {
    const setting = `64 callers in one process. ${await describeLink(stage)} The guarded work has no delay.`;
    const { findings } = await hot.compare(stage, this.title, hot.LONG_SLICES);
    return { ...findings, method: `${setting} ${findings.method}`, targets: [] };
  },
};
