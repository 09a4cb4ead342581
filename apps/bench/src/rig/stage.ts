import { mkdirSync } from 'node:fs';
import { join, relative } from 'node:path';
import type { Contender } from '../contenders.js';
import { PROFILES } from '../paths.js';
import { figure } from '../report/figures.js';
import { shuffledRounds } from '../stats.js';
import type { Kind, Settings } from '../worker/client.js';
import { startPostgresServers } from './postgres.js';
import { summariseProfile } from './profile.js';
import { startServers, type Servers, type Store, type Topology } from './servers.js';
import { Worker } from './worker.js';

/** A contender with its processes and one choice of settings. A poller enters more than once. */
export interface Entrant {
  readonly contender: Contender;
  readonly label: string;
  readonly workers: readonly [Worker, ...Worker[]];
  readonly settings: Settings;
}

export interface Series<Sample> extends Pick<Entrant, 'contender' | 'label'> {
  readonly samples: readonly Sample[];
}

export type Slice<Sample> = (entrant: Entrant, durationMs: number) => Promise<Sample>;

export interface Plan {
  readonly rounds: number;
  readonly sliceMs: number;
}

export function describePlan({ rounds, sliceMs }: Plan): string {
  return `Slices: ${rounds} × ${figure(sliceMs)} ms.`;
}

export interface StageOptions {
  readonly row: string;
  readonly store: Store;
  readonly topology: Topology;
  readonly kind: Kind;
  readonly contenders: readonly Contender[];
  /** Redisson's process, which all rows share because a JVM takes long to warm. */
  readonly jvm: Worker | undefined;
  readonly rounds: number | undefined;
  readonly sliceMs: number | undefined;
  readonly profile: boolean;
}

/** The servers and processes of one row. Each row has its own, so that none affects the next. */
export class Stage implements AsyncDisposable {
  private readonly workers: Worker[] = [];
  private names = 0;

  private constructor(
    readonly servers: Servers,
    private readonly options: StageOptions,
  ) {}

  static async open(options: StageOptions): Promise<Stage> {
    const start = options.store === 'postgres' ? startPostgresServers : startServers;
    return new Stage(await start(options.topology), options);
  }

  get store(): Store {
    return this.options.store;
  }

  get kind(): Kind {
    return this.options.kind;
  }

  /** Those of the row's contenders that were chosen and can run. */
  get contenders(): readonly Contender[] {
    return this.options.contenders;
  }

  /** The row's own plan, unless flags say otherwise. */
  plan(usual: Plan): Plan {
    const { rounds = usual.rounds, sliceMs = usual.sliceMs } = this.options;
    return { rounds, sliceMs };
  }

  /** A slice that may leave a lock behind takes a name of its own, so as to delay no other. */
  newName(): string {
    return `bench-${this.names++}`;
  }

  /** Starts and connects the row's contenders. The first is the one that the row is about. */
  async enter(processes: (contender: Contender) => number = () => 1): Promise<Entrants> {
    const entrants = this.contenders.map((contender): Entrant => {
      const workers = this.workersFor(contender, processes(contender));
      const { address, directAddress } = this.servers;
      const settings = { address, directAddress, ...(contender.kind ?? this.kind) };
      return { contender, label: contender.label, workers, settings };
    });
    await Promise.all(entrants.map(connect));
    return entrants as Entrants;
  }

  /** Runs the slices that count. */
  measure<Sample>(
    entrants: readonly Entrant[],
    { rounds, sliceMs }: Plan,
    slice: Slice<Sample>,
  ): Promise<Series<Sample>[]> {
    return this.profiled(() => shuffledRounds(entrants, rounds, (one) => slice(one, sliceMs)));
  }

  /** With `--profile`, samples the first contender's first process while `work` runs. */
  async profiled<T>(work: () => Promise<T>): Promise<T> {
    if (!this.options.profile) return work();
    const worker = this.workers[0]!;
    const path = join(PROFILES, `${this.options.row}.cpuprofile`);
    mkdirSync(PROFILES, { recursive: true });
    await worker.call('startProfile', { intervalMicros: 500 });
    const result = await work();
    await worker.call('saveProfile', { path });
    console.log(`\nProfile: ${relative('.', path)}\n${summariseProfile(path)}`);
    return result;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await Promise.all(this.workers.map((worker) => worker.stop()));
    try {
      await this.options.jvm?.call('close');
    } finally {
      await this.servers.stop();
    }
  }

  private workersFor(contender: Contender, count: number): Entrant['workers'] {
    if (contender.role === 'java') return [this.options.jvm!];
    const others = Array.from({ length: count - 1 }, () => new Worker(contender));
    const workers = [new Worker(contender), ...others] as const;
    this.workers.push(...workers);
    return workers;
  }
}

type Entrants = [Entrant, ...Entrant[]];

export async function connect({ workers, settings }: Entrant): Promise<void> {
  await Promise.all(workers.map((worker) => worker.call('connect', settings)));
}
