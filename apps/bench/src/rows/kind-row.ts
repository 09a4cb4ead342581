import { PLAIN_SERVICE, PREVIOUS_SERVICE, SERVICE, type Contender } from '../contenders.js';
import { figure } from '../report/figures.js';
import { stackTables, type KindLine } from '../report/section.js';
import { describePlan, type Plan, type Series, type Slice, type Stage } from '../rig/stage.js';
import { anyPeer, Comparison, only, theFloor, type Metric, type Rivals } from './comparison.js';
import { freeSlice, type FreeLoad } from './free-slice.js';
import { hotSlice } from './hot-slice.js';
import { withPollDelays } from './poll-delays.js';
import type { Row } from './row.js';
import { twoAtATime, warmUp, warmUpOnFreeLocks } from './warm-up.js';

interface Sample {
  readonly rate: number;
  readonly commands: number;
}

export interface Callers extends FreeLoad {
  /** Set if they all take one name. */
  readonly hot?: boolean;
}

export interface KindRow extends Pick<Row, 'id' | 'title' | 'store' | 'kind'> {
  /** What one call is, and how it is checked. */
  readonly method: string;
  /** The decorators and the peers that have this kind, or a yardstick where no peer has it. */
  readonly others: readonly Contender[];
  /** The last is the one that warms the code. */
  readonly loads: readonly Callers[];
  readonly plan?: Plan;
}

const RATE: Metric<Sample> = { unit: 'Calls/s', better: 'higher', of: (s) => s.rate };
const COMMANDS: Metric<Sample> = {
  unit: 'Commands a call',
  better: 'lower',
  of: (s) => s.commands,
};

const PLAN: Plan = { rounds: 5, sliceMs: 200 };
/** After a change of load, V8 compiles again the code that the new load uses differently. */
const SETTLE_MS = 500;

function describe({ callers, hot }: Callers): string {
  return callers === 1 ? '1' : `${callers}, ${hot ? 'one name' : 'distinct names'}`;
}

function sliceOf(stage: Stage, { hot, ...load }: Callers): Slice<Sample> {
  return hot ? hotSlice(stage, load.callers) : freeSlice(stage, load);
}

/** One line for each decorator, or one for the service if there is no decorator. */
export function kindLines(callers: string, results: Comparison<Sample>): KindLine[] {
  const [service, ...others] = results.all;
  const decorators = others.filter(({ contender }) => contender.role === 'ours');
  const show = (series: Series<Sample>): string => figure(results.median(RATE, series));
  const worstRatio = (ours: Series<Sample>[], rivals: Rivals): number | undefined => {
    const theirs = results.strongest(RATE, rivals);
    return (
      theirs && Math.min(...ours.map((one) => new Comparison([one]).ratio(RATE, theirs).median))
    );
  };
  const peer = results.strongest(RATE, anyPeer);
  return (decorators.length > 0 ? decorators : [undefined]).map((decorator) => {
    const ours = decorator ? [service!, decorator] : [service!];
    return {
      aspect: decorators.length > 1 ? decorator!.label : undefined,
      callers,
      service: show(service!),
      decorator: decorator && show(decorator),
      bestPeer: peer && `${peer.contender.label}, ${show(peer)}`,
      toPeer: worstRatio(ours, anyPeer),
      toNoLock: worstRatio(ours, theFloor),
      toPlainLock: worstRatio([service!], only(PLAIN_SERVICE)),
      toLastRelease: worstRatio([service!], only(PREVIOUS_SERVICE)),
    };
  });
}

/** A row that times one kind of lock under several loads, with the same processes for all. */
export function kindRow({ method, others, loads, plan: usual = PLAN, ...row }: KindRow): Row {
  // The last release runs only on Redis.
  const previous = row.store === 'postgres' ? [] : [PREVIOUS_SERVICE];
  return {
    ...row,
    contenders: [SERVICE, ...previous, ...others],
    async run(stage) {
      const entrants = await stage.enter();
      // With no lock there is no contention to compare with.
      const locks = entrants.filter(({ contender }) => !contender.takesNoLock);
      await warmUpOnFreeLocks(entrants);
      await warmUp(entrants, sliceOf(stage, loads.at(-1)!));
      const plan = stage.plan(usual);
      const measured: { callers: string; results: Comparison<Sample> }[] = [];
      for (const load of loads) {
        const slice = sliceOf(stage, load);
        await twoAtATime(load.hot ? locks : entrants, (entrant) => slice(entrant, SETTLE_MS));
        const field = load.hot ? await withPollDelays(locks, slice, RATE) : entrants;
        const results = new Comparison(await stage.measure(field, plan, slice));
        measured.push({ callers: describe(load), results });
      }
      return {
        method: `${method} ${describePlan(plan)}`,
        table: stackTables(
          'Callers',
          measured.map(({ callers, results }) => [
            callers,
            results.table(...results.pairedColumns(RATE), results.column(COMMANDS)),
          ]),
        ),
        targets: [],
        kindLines: measured.flatMap(({ callers, results }) => kindLines(callers, results)),
        peerWins: measured.flatMap(({ callers, results }) =>
          results.peerWins({ ...RATE, unit: `${RATE.unit} (callers: ${callers})` }),
        ),
      };
    },
  };
}
