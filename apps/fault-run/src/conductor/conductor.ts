import { setTimeout as sleep } from 'node:timers/promises';
import * as core from 'nestjs-rlock/core';
import { postgresStore } from 'nestjs-rlock/postgres';
import { buildRelease } from '#scripts/releases';
import { isLeak } from '../checker/leaks.js';
import { connect, LEASE_MS, type ClientSettings } from '../connect.js';
import { Journal } from '../history/journal.js';
import { Random } from '../random.js';
import type { SetUp } from '../set-ups.js';
import {
  namesOf,
  type Kind,
  type SeatSettings,
  type TicketOffer,
  type Versions,
  type Workload,
} from '../worker/protocol.js';
import { Counts } from './counts.js';
import type { Deployment } from './deployments.js';
import { Seat } from './seat.js';
import { WORKER_FAULTS } from './worker-faults.js';

const WORKERS = 4;
/** One worker is always spared, so that someone is there to take what the others lose. */
const STRUCK_WORKERS = WORKERS - 1;
/** The others are one of the deployment's own, and one of its backend's. */
export const FAULTS_A_ROUND = STRUCK_WORKERS + 2;
/**
 * How often callers that are still unserved get a new plain semaphore. A pause of the machine can
 * time releases out even in a calm, and no lease brings those permits back.
 */
const SEMAPHORE_MS = 5000;

const KEY_PREFIXES: Partial<Record<Kind, string>> = { leader: 'rlock:leader:', job: 'rlock:job:' };

export interface ConductorSettings {
  readonly setUp: SetUp;
  readonly seed: string;
  readonly directory: string;
  readonly namesPerKind: number;
  /** How long a caller may go unserved once the faults are healed. */
  readonly patienceMs: number;
}

/** Runs the workers of one set-up and strikes the faults. It records, and judges nothing. */
export class Conductor {
  private readonly origin = process.hrtime.bigint();
  private readonly journal: Journal;
  private readonly random: Random;
  private readonly workload: Workload;
  private readonly client: ClientSettings;
  private readonly connection: ReturnType<typeof connect>;
  private readonly counts: Counts;
  private readonly workerFaults: Iterator<string, never>;
  private readonly serverFaults: Iterator<string, never>;
  private readonly backendFaults: Iterator<string, never>;
  private readonly seats: Seat[] = [];
  /** Those with a caller that has not been served since the last faults. */
  private readonly unserved = new Set<Seat>();
  private grants = 0;

  constructor(
    private readonly deployment: Deployment,
    private readonly settings: ConductorSettings,
  ) {
    const { setUp, seed, directory, namesPerKind } = settings;
    this.journal = new Journal(directory, 'conductor', this.origin);
    this.random = new Random(seed);
    this.workload = { kinds: setUp.kinds, namesPerKind };
    this.client = { endpoint: deployment.endpoint, routes: {}, options: setUp.options ?? {} };
    this.connection = connect({ ...core, postgresStore }, this.client);
    const { client } = this.connection;
    this.counts = new Counts(client, this.workload, this.journal, this.random.fork('counts'));
    this.workerFaults = this.random.fork('workers').deck(Object.keys(WORKER_FAULTS));
    this.serverFaults = this.random.fork('servers').deck(Object.keys(deployment.faults));
    this.backendFaults = this.random.fork('redis').deck(Object.keys(deployment.backend.faults));
  }

  /** How many rounds it takes to strike every fault once. */
  get roundsForEveryFault(): number {
    const forWorkers = Math.ceil(Object.keys(WORKER_FAULTS).length / STRUCK_WORKERS);
    return Math.max(
      forWorkers,
      Object.keys(this.deployment.backend.faults).length,
      Object.keys(this.deployment.faults).length,
    );
  }

  async start(): Promise<void> {
    await this.counts.begin();
    await this.counts.nextSemaphore();
    await this.counts.nextLatch();
    const { release, usesIoredis5 } = this.settings.setUp;
    const older = { releaseFolder: release && (await buildRelease(release)), usesIoredis5 };
    for (let index = 1; index <= WORKERS; index++) {
      const label = `w${index}`;
      const settings = (): SeatSettings => this.seatSettings(index % 2 === 0 ? older : {});
      const random = this.random.fork(label);
      this.seats.push(await Seat.create(label, this.deployment, random, this.journal, settings));
    }
    await this.everySeat((seat) => seat.fill());
    for (const seat of this.seats) seat.onTicket = (offer) => this.passOn(offer);
    await this.counts.openLatch();
  }

  /** Strikes five faults that overlap, heals them, and says if every caller was then served. */
  async round(): Promise<boolean> {
    await this.counts.nextLatch();
    this.announceStage();
    await this.storm();

    this.journal.record({ type: 'calm', patienceMs: this.settings.patienceMs });
    const served = this.patiently(async (seat) => {
      this.unserved.add(seat);
      await seat.served().finally(() => this.unserved.delete(seat));
    });
    await this.counts.nextSemaphore();
    this.announceStage();
    await this.counts.openLatch();
    while (
      await Promise.race([served.then(() => false), sleep(SEMAPHORE_MS, true, { ref: false })])
    ) {
      await this.counts.nextSemaphore();
      this.announceStage();
    }
    return served;
  }

  /** A lower bound: a killed worker takes its last grants with it. */
  async tally(): Promise<number> {
    await this.patiently(async (seat) => {
      const grants = await seat.tally();
      this.grants += grants;
    });
    return this.grants;
  }

  /** The sweep comes before the clients close, since closing would end a leaked renewal. */
  async finish(): Promise<void> {
    await this.patiently((seat) => seat.stopCalling());
    await this.sweep();
    await this.patiently((seat) => seat.close());
  }

  async dispose(): Promise<void> {
    await this.everySeat((seat) => seat.dispose());
    await this.connection.close();
    this.journal.close();
  }

  private async storm(): Promise<void> {
    const { deployment, seats, journal } = this;
    const { semaphore, latch } = this.counts.stage;
    const names = this.workload.kinds
      .filter((kind) => kind !== 'semaphore' && kind !== 'latch')
      .flatMap((kind) =>
        namesOf(kind, this.workload).map((name) => (KEY_PREFIXES[kind] ?? '') + name),
      )
      .concat([semaphore, latch].filter(Boolean));
    const serverFault = this.serverFaults.next().value;
    const backendFault = this.backendFaults.next().value;
    const { spreadMs = LEASE_MS } = deployment;
    const strikes = [
      this.strike(serverFault, 'servers', LEASE_MS, (random) =>
        deployment.faults[serverFault]!({
          random,
          seats,
          names,
          journal,
          locks: this.connection.client,
        }),
      ),
      this.strike(backendFault, 'servers', spreadMs, (random) =>
        deployment.backend.faults[backendFault]!(random),
      ),
      ...this.random.sample(seats, STRUCK_WORKERS).map((seat) => {
        const fault = this.workerFaults.next().value;
        return this.strike(fault, seat.name, spreadMs, (random) =>
          WORKER_FAULTS[fault]!(seat, random),
        );
      }),
    ];
    // If one cannot be healed, the others still have to end before the clean-up.
    await Promise.allSettled(strikes);
    await Promise.all(strikes);
  }

  private async strike(
    fault: string,
    target: string,
    withinMs: number,
    inflict: (random: Random) => Promise<unknown>,
  ): Promise<void> {
    const random = this.random.fork(String(this.random.between(0, 2 ** 30)));
    await sleep(random.between(0, withinMs));
    this.journal.record({ type: 'struck', fault, target });
    await inflict(random);
  }

  /** Gives what a dead worker left the time to lapse. */
  private async sweep(): Promise<void> {
    const { release, options } = this.settings.setUp;
    const addsOneToTokens = release !== undefined || options?.fencing === 'counter';
    const deadline = this.journal.now() + this.settings.patienceMs;
    const counts = new Set(this.counts.semaphores.keys());
    const kept = { counts, addsOneToTokens };
    for (;;) {
      const leftovers = await this.deployment.backend.leftovers();
      if (this.journal.now() > deadline || !leftovers.some((found) => isLeak(found, kept))) {
        this.journal.record({ type: 'swept', leftovers, addsOneToTokens });
        return this.counts.audit();
      }
      await sleep(100);
    }
  }

  private seatSettings(versions: Versions): SeatSettings {
    const { seed, directory, setUp } = this.settings;
    return {
      ...this.workload,
      seed,
      directory,
      origin: String(this.origin),
      client: this.client,
      clientCount: setUp.clients ?? 1,
      ...versions,
      stage: this.counts.stage,
      broken: setUp.broken ?? false,
    };
  }

  private announceStage(): void {
    for (const { worker } of this.seats) worker.send({ type: 'stage', stage: this.counts.stage });
  }

  /** Nothing promises a slow adopter that it ever wins a race, so served workers stand aside. */
  private passOn(offer: TicketOffer): void {
    for (const { worker } of this.unserved.size > 0 ? this.unserved : this.seats)
      worker.send(offer);
  }

  private async everySeat(step: (seat: Seat) => Promise<void>): Promise<void> {
    await Promise.all(this.seats.map(step));
  }

  /** Says if every worker took the step in time. The history tells the checker who did not. */
  private patiently(step: (seat: Seat) => Promise<void>): Promise<boolean> {
    const done = this.everySeat(step).then(
      () => true,
      () => false,
    );
    return Promise.race([done, sleep(this.settings.patienceMs, false, { ref: false })]);
  }
}
