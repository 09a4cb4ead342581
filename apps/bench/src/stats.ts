/** A median with the quartiles around it. */
export interface Summary {
  readonly median: number;
  readonly lower: number;
  readonly upper: number;
}

/** Interpolates between the two nearest values. */
export function quantile(values: readonly number[], fraction: number): number {
  if (values.length === 0) throw new RangeError('There are no values to summarise');
  const sorted = values.toSorted((a, b) => a - b);
  const position = (sorted.length - 1) * fraction;
  const below = sorted[Math.floor(position)]!;
  const above = sorted[Math.ceil(position)]!;
  // A slice without a grant makes a ratio infinite, and infinities have no difference.
  return below === above ? below : below + (above - below) * (position % 1);
}

export function median(values: readonly number[]): number {
  return quantile(values, 0.5);
}

export function sum(values: readonly number[]): number {
  return values.reduce((total, value) => total + value, 0);
}

export function summarise(values: readonly number[]): Summary {
  return { median: median(values), lower: quantile(values, 0.25), upper: quantile(values, 0.75) };
}

/** Divides within each round, so that a slow spell of the machine weighs on both sides alike. */
export function pairedRatio(ours: readonly number[], theirs: readonly number[]): Summary {
  if (ours.length !== theirs.length) throw new RangeError('The rounds do not pair up');
  return summarise(ours.map((value, round) => value / theirs[round]!));
}

export function lowest<T>(items: readonly T[], score: (item: T) => number): T | undefined {
  return items.toSorted((a, b) => score(a) - score(b))[0];
}

/** Gives each subject one slice a round, in a new order each time. Samples are in round order. */
export async function shuffledRounds<Subject, Sample>(
  subjects: readonly Subject[],
  rounds: number,
  slice: (subject: Subject) => Promise<Sample>,
): Promise<(Subject & { samples: Sample[] })[]> {
  const series = subjects.map((subject) => ({ ...subject, samples: [] as Sample[] }));
  for (let round = 0; round < rounds; round++) {
    const remaining = [...series];
    while (remaining.length > 0) {
      const [next] = remaining.splice(Math.floor(Math.random() * remaining.length), 1);
      next!.samples.push(await slice(next!));
    }
  }
  return series;
}
