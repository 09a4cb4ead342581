import { clientOf, LockClient, engineOf } from '../../../libs/core/src/internal.js';
import { Occupancy } from '../checks/occupancy.js';
import { WakeUps } from '../checks/wake-ups.js';
import { Caller } from './caller.js';
import { Connection } from './connection.js';
import { failOver } from './failover.js';
import { Network } from './network.js';
import { Process } from './process.js';
import { Random } from './random.js';
import { Report, show } from './report.js';
import { Server } from './server.js';
import { Timeline } from './timeline.js';

/** Starts the callers of one run. It may give a check to make once they have all finished. */
export type Workload = (world: World) => void | (() => void);

export interface Replica {
  /** What the owners of its claims start with. */
  readonly id: string;
  readonly locks: LockClient;
  readonly process: Process;
  readonly connection: Connection;
  /** It began to close while callers were still at work. */
  closesEarly: boolean;
  /** On the timeline. Its `shutdownTimeout` does not end before this. `Infinity` until it closes. */
  overdueAt: number;
}

/** Everything in one run: a server, a network, a few clients, and the checks that they share. */
export class World {
  readonly timeline = new Timeline();
  readonly server = new Server(this.timeline);
  readonly occupancy = new Occupancy(this);
  readonly wakeUps = new WakeUps(this);
  /** Those that have not finished. */
  readonly callers = new Set<Caller>();
  readonly random: Random;
  readonly report: Report;
  readonly network: Network;
  /** The first closes early only in a deploy. */
  readonly replicas: Replica[];
  /** What every client does about a deadlock. */
  readonly deadlocks: 'report' | 'break';
  /** Set by a workload whose callers nest locks in a circle. In any other, a report is false. */
  mayDeadlock = false;
  /** Set by a workload that causes a fault of its own. */
  isStruck = false;
  private callersStarted = 0;

  constructor(seed: number, isTraced: boolean) {
    const random = (this.random = new Random(seed));
    this.report = new Report(this.timeline, isTraced);
    this.network = new Network(this.timeline, random, random.pick([0, 0.03, 0.1, 0.3]));
    this.report.log?.('network', `has a fault rate of ${this.network.faultRate}`);
    this.deadlocks = random.pick(['report', 'break'] as const);
    this.replicas = ['A', 'B', 'C'].slice(0, random.integer(2, 3)).map((it) => this.start(it));
    for (const replica of this.replicas) this.scheduleFaults(replica);
    if (this.network.faultRate > 0 && random.chance(0.4)) {
      this.timeline.at(random.between(0, 400), () => failOver(this));
    }
  }

  /** With no fault and no closing, a call has no reason to fail or to lose a renewed lease. */
  isUndisturbed(replica: Replica): boolean {
    return this.isFaultless && !replica.closesEarly;
  }

  /** With no fault, jobs and leaders can count on their client until its shutdown is overdue. */
  mustSeeWorkThrough(replica: Replica): boolean {
    return this.isFaultless && this.timeline.now < replica.overdueAt;
  }

  get isFaultless(): boolean {
    return this.network.faultRate === 0 && !this.isStruck;
  }

  /** Runs `work` as a new caller. Some start at once, so that their calls meet within a round trip. */
  spawn(
    work: (caller: Caller) => Promise<unknown>,
    replica = this.random.pick(this.replicas),
    delayMs = this.random.pick([0, this.random.between(0, 80)]),
  ) {
    const caller = new Caller(this, replica, `${replica.process.name}.${++this.callersStarted}`);
    this.callers.add(caller);
    replica.process.at(this.timeline.now + delayMs, () => {
      void caller.tolerate(() => work(caller)).then(() => this.callers.delete(caller));
    });
  }

  /** Starts a few callers, each of which does `work` once or twice. */
  spawnSeveral(work: (caller: Caller) => Promise<unknown>): void {
    for (let left = this.random.integer(2, 4); left > 0; left--) {
      this.spawn(async (caller) => {
        await caller.tolerate(() => work(caller));
        if (this.random.chance(0.3)) await work(caller);
      });
    }
  }

  close(replica: Replica): void {
    this.spawn((caller) => this.shutDown(caller), replica);
  }

  /** Closes each client, and runs `work` in a new one, which starts before that or after it. */
  deploy(work: (caller: Caller) => Promise<unknown>): void {
    const { random } = this;
    for (const old of [...this.replicas]) {
      const closesInMs = random.between(100, 700);
      const successor = this.start(`${old.process.name}2`);
      this.replicas.push(successor);
      this.spawn((caller) => this.shutDown(caller), old, closesInMs);
      this.spawn(work, successor, closesInMs + random.between(-100, 400));
    }
  }

  private async shutDown({ replica, log }: Caller): Promise<void> {
    const { locks, process } = replica;
    const timeoutMs = engineOf(locks).settings.shutdownTimeoutMs / process.rate;
    replica.closesEarly ||= this.callers.size > 1;
    replica.overdueAt = Math.min(replica.overdueAt, this.timeline.now + timeoutMs);
    log?.('closes its client');
    await locks.close();
  }

  private start(name: string): Replica {
    const { random, report } = this;
    const process = new Process(name, this.timeline, random);
    const connection = new Connection(this, process);
    const options = {
      watchdogTimeout: random.pick([150, 300, 600]),
      shutdownTimeout: random.pick([0, 50, 1000]),
      wakeUp: random.chance(0.15) ? 'poll' : 'pubsub',
      handoff: random.chance(0.15) ? 'confirmed' : 'local',
      outageTimeout: random.pick([0, 2000]),
      deadlocks: this.deadlocks,
    } as const;
    report.log?.(name, `has ${show(options)}, and a clock rate of ${process.rate.toFixed(4)}`);
    const warn = (message: string) => {
      report.log?.(name, `warns: ${message}`);
      if (!message.startsWith('Deadlock') || this.mayDeadlock) return;
      report.fail('deadlock', `${name} reports one where there can be none`);
    };
    const locks = new LockClient(
      { ...options, redis: 'unused', logger: { warn } },
      () => connection,
      process,
    );
    const id = clientOf(engineOf(locks).nextOwner());
    report.names.set(id, name);
    return { id, locks, process, connection, closesEarly: false, overdueAt: Infinity };
  }

  private scheduleFaults(replica: Replica): void {
    const { random, timeline, report } = this;
    const { process, connection } = replica;
    const sometimes = (probability: number, happen: () => void) => {
      if (random.chance(probability)) timeline.at(400 * random.next() ** 2, happen);
    };
    if (replica !== this.replicas[0]) sometimes(0.15, () => this.close(replica));
    if (this.network.faultRate === 0) return;
    sometimes(0.4, () => {
      const ms = random.between(1, 500);
      report.log?.(process.name, `pauses for ${show(ms)} ms`);
      process.pause(ms);
    });
    sometimes(0.4, () => {
      report.log?.(process.name, 'loses its subscriptions');
      for (const subscription of connection.subscriptions) subscription.drop();
    });
  }
}
