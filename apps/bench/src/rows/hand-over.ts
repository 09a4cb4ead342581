import { HASH_RELAY, NODE_PEERS, PREVIOUS, RELAY, RLOCK } from '../contenders.js';
import { checkGuardedCounter } from '../guarded-counter.js';
import { figure } from '../report/figures.js';
import { connect, describePlan, type Entrant, type Slice, type Stage } from '../rig/stage.js';
import { median, quantile, sum } from '../stats.js';
import { Comparison, only, type Metric } from './comparison.js';
import { withPollDelays } from './poll-delays.js';
import type { Row } from './row.js';
import { twoAtATime, warmUp } from './warm-up.js';

/** The milliseconds that each hand-over of a slice took. */
type Sample = readonly number[];

const P50: Metric<Sample> = { unit: 'Hand-over p50, ms', better: 'lower', of: median };

/** Lets the waiter go back to sleep after the coordinator's last message. */
const IDLE_MS = 2;

async function handOverOnce(entrant: Entrant, name: string): Promise<number> {
  const [holder, waiter] = entrant.workers;
  const delayMs = entrant.settings.retryDelayMs ?? entrant.contender.defaultDelayMs ?? 0;
  await holder.call('hold', { name });
  await waiter!.call('queue', { name });
  // The release falls at a random point of a poller's sleep.
  const moment = { afterMs: IDLE_MS + Math.random() * delayMs };
  const [enteredAt, leftAt] = await Promise.all([
    waiter!.call('finishHandOver', moment),
    holder.call('finishHandOver', moment),
  ]);
  if (enteredAt < leftAt) throw new Error(`${entrant.label} did not exclude: both were inside`);
  return enteredAt - leftAt;
}

/** Single hand-overs are too few to get their code compiled, so this runs the same code in bulk. */
async function heat({ contender, workers }: Entrant, stage: Stage): Promise<void> {
  await Promise.all(
    workers.map((worker) =>
      worker.call('passThrough', { name: stage.newName(), size: 2000, callers: 4 }),
    ),
  );
  // A floor passes a name on only once.
  if (contender === RELAY || contender === HASH_RELAY) return;
  const load = { name: stage.newName(), counter: stage.newName(), callers: 1, durationMs: 3000 };
  const tallies = await Promise.all(workers.map((worker) => worker.call('hot', load)));
  const increments = sum(tallies.map((tally) => tally.increments));
  checkGuardedCounter(contender.label, await stage.servers.readCounter(load.counter), increments);
}

export const handOver: Row = {
  id: 'hand-over',
  title: 'Hand-over between processes',
  contenders: [RLOCK, PREVIOUS, ...NODE_PEERS, RELAY, HASH_RELAY],
  async run(stage) {
    const slice: Slice<Sample> = async (entrant, durationMs) => {
      await connect(entrant);
      const end = performance.now() + durationMs;
      const took = [];
      do took.push(await handOverOnce(entrant, stage.newName()));
      while (performance.now() < end);
      return took;
    };
    const entrants = await stage.enter(() => 2);
    await twoAtATime(entrants, (entrant) => heat(entrant, stage));
    await warmUp(entrants, slice);
    const field = await withPollDelays(entrants, slice, P50);
    const plan = stage.plan({ rounds: 7, sliceMs: 150 });
    const results = new Comparison(await stage.measure(field, plan, slice));
    return {
      method:
        "From the end of one process's work to the start of a waiting process's. " +
        describePlan(plan),
      table: results.table(
        ...results.pairedColumns(P50),
        { header: 'p90, ms', cell: ({ samples }) => figure(quantile(samples.flat(), 0.9)) },
        { header: 'Hand-overs', cell: ({ samples }) => figure(samples.flat().length) },
      ),
      targets: [results.target('p50 within 1.3× of the floor', P50, only(RELAY), 1.3)],
      headlines: [{ ...results.headline(P50, ' ms'), aspect: 'median time' }],
      peerWins: results.peerWins(P50),
      panels: [results.panel(this.title, P50)],
    };
  },
};
