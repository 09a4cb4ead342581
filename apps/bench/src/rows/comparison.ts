import { type Contender, PREVIOUS, UNCONFIRMED } from '../contenders.js';
import { figure, times, withQuartiles, withSpread } from '../report/figures.js';
import type { Findings, Headline, Panel, Target } from '../report/section.js';
import type { Series } from '../rig/stage.js';
import { lowest, median, pairedRatio, summarise, type Summary } from '../stats.js';

export interface Metric<Sample> {
  readonly unit: string;
  readonly better: Panel['better'];
  readonly of: (sample: Sample) => number;
}

export interface Column<Sample> {
  readonly header: string;
  readonly cell: (series: Series<Sample>) => string;
}

/** Picks the rivals that a target is about. */
export type Rivals = (contender: Contender) => boolean;

export const anyNodePeer: Rivals = ({ role }) => role === 'peer';

export const anyPeer: Rivals = ({ role }) => role === 'peer' || role === 'java';

export const theFloor: Rivals = ({ role }) => role === 'floor';

export function only(rival: Contender): Rivals {
  return (contender) => contender === rival;
}

/** Our series beside the others of one row. */
export class Comparison<Sample> {
  readonly ours: Series<Sample>;

  constructor(readonly all: readonly Series<Sample>[]) {
    this.ours = all[0]!;
  }

  median(metric: Metric<Sample>, series = this.ours): number {
    return median(series.samples.map(metric.of));
  }

  /** Ours divided by theirs, round by round. */
  ratio(metric: Metric<Sample>, theirs: Series<Sample>): Summary {
    return pairedRatio(this.ours.samples.map(metric.of), theirs.samples.map(metric.of));
  }

  /** The rival, at the setting, against which we do worst. */
  strongest(metric: Metric<Sample>, rivals: Rivals): Series<Sample> | undefined {
    const candidates = this.all.filter(({ contender }) => rivals(contender));
    return lowest(candidates, (theirs) => this.lead(metric, theirs));
  }

  /** A target on our ratio to the strongest of `rivals`: a least one, or a most if lower is better. */
  target(goal: string, metric: Metric<Sample>, rivals: Rivals, bound: number): Target | undefined {
    const theirs = this.strongest(metric, rivals);
    if (!theirs) return undefined;
    const ratio = this.ratio(metric, theirs);
    return {
      goal,
      reached: `${times(ratio.median)} ${theirs.label}`,
      met: metric.better === 'higher' ? ratio.median >= bound : ratio.median <= bound,
    };
  }

  noSlowerThanBefore(metric: Metric<Sample>): Target | undefined {
    return this.target('No slower than the last release', metric, only(PREVIOUS), 1);
  }

  /** For a row with a replica: how much of the unconfirmed rate is left. */
  costOfConfirming(metric: Metric<Sample>, least: number): Pick<Findings, 'targets' | 'headlines'> {
    const goal = `At least ${least}× the unconfirmed rate`;
    const share = this.ratio(metric, this.strongest(metric, only(UNCONFIRMED))!).median;
    return {
      targets: [this.target(goal, metric, only(UNCONFIRMED), least)],
      headlines: [
        { ours: `${figure(this.median(metric))}/s`, toFloor: `${times(share)} unconfirmed` },
      ],
    };
  }

  /** Ours beside the strongest peer and the floor. `unit` follows each figure. */
  headline(metric: Metric<Sample>, unit: string): Headline {
    const [peer, floor] = [anyPeer, theFloor].map((rivals) => this.strongest(metric, rivals));
    const show = (series: Series<Sample>): string => figure(this.median(metric, series)) + unit;
    return {
      ours: show(this.ours),
      bestPeer: peer && `${peer.contender.label}, ${show(peer)}`,
      toPeer: peer && times(this.ratio(metric, peer).median),
      toFloor: floor && times(this.ratio(metric, floor).median),
    };
  }

  /** One line for each metric in which a peer is ahead, naming each such peer at its best. */
  peerWins(...metrics: Metric<Sample>[]): string[] {
    return metrics.flatMap((metric) => {
      const winners = this.eachAtBest(metric)
        .filter(({ contender }) => anyPeer(contender))
        .filter((theirs) => this.lead(metric, theirs) < 1)
        .map((theirs) => `${theirs.label} at ${times(1 / this.ratio(metric, theirs).median)} ours`);
      return winners.length > 0 ? [`${metric.unit}: ${winners.join('; ')}`] : [];
    });
  }

  /** The metric with its spread, then our ratio to it. */
  pairedColumns(metric: Metric<Sample>): Column<Sample>[] {
    return [
      { header: metric.unit, cell: ({ samples }) => withSpread(summarise(samples.map(metric.of))) },
      {
        header: 'Ours ÷ this',
        cell: (series) => (series === this.ours ? '' : withQuartiles(this.ratio(metric, series))),
      },
    ];
  }

  column(metric: Metric<Sample>): Column<Sample> {
    return { header: metric.unit, cell: (series) => figure(this.median(metric, series)) };
  }

  table(...columns: Column<Sample>[]): string[][] {
    return [
      ['Contender', ...columns.map(({ header }) => header)],
      ...this.all.map((series) => [series.label, ...columns.map(({ cell }) => cell(series))]),
    ];
  }

  panel(title: string, metric: Metric<Sample>): Panel {
    const shown = this.eachAtBest(metric).filter(({ contender }) => contender.role !== 'baseline');
    const bars = shown.map((series) => {
      const { label, role } = series.contender;
      const value = this.median(metric, series);
      return { label, role, value, text: figure(value) };
    });
    return { title, unit: metric.unit, better: metric.better, bars };
  }

  private eachAtBest(metric: Metric<Sample>): Series<Sample>[] {
    const contenders = new Set(this.all.map(({ contender }) => contender));
    return [...contenders].map((contender) => this.strongest(metric, only(contender))!);
  }

  /** Above 1 when we are ahead. */
  private lead(metric: Metric<Sample>, theirs: Series<Sample>): number {
    const { median: ratio } = this.ratio(metric, theirs);
    return metric.better === 'higher' ? ratio : 1 / ratio;
  }
}
