import { RLOCK } from '../contenders.js';
import { figure, withSpread } from '../report/figures.js';
import { describePlan } from '../rig/stage.js';
import { summarise } from '../stats.js';
import type { Row } from './row.js';

const LOAD = { callers: 150, names: 100, holdMs: 5 };
const MAX_WAIT_MS = 470;

export const convoy: Row = {
  id: 'convoy',
  title: `Multi-locks of 2 names out of ${LOAD.names}`,
  contenders: [RLOCK],
  async run(stage) {
    const plan = stage.plan({ rounds: 3, sliceMs: 2000 });
    const [ours] = await stage.measure(await stage.enter(), plan, ({ workers }, durationMs) =>
      workers[0].call('convoy', { ...LOAD, name: stage.newName(), durationMs }),
    );
    const rates = ours!.samples.map(({ grantsPerSecond }) => grantsPerSecond);
    const longest = Math.max(...ours!.samples.map(({ longestWaitMs }) => longestWaitMs));
    return {
      method:
        `${LOAD.callers} callers in one process each take two random names at a time, and hold ` +
        `them for ${LOAD.holdMs} ms. The longest wait is that of all slices. ${describePlan(plan)}`,
      table: [
        ['Callers', 'Grants/s', 'Longest wait, ms'],
        [figure(LOAD.callers), withSpread(summarise(rates)), figure(longest)],
      ],
      headlines: [{ aspect: 'longest wait', ours: `${figure(longest)} ms` }],
      targets: [
        {
          goal: `Longest wait at most ${MAX_WAIT_MS} ms`,
          reached: `${figure(longest)} ms`,
          met: longest <= MAX_WAIT_MS,
        },
      ],
    };
  },
};
