import type {
  Leader,
  LeaderElection,
  LeaderElectionOptions,
  LeaderTerm,
} from '../model/elections.js';
import { LockUsageError } from '../model/errors.js';
import { clientOf, partyOf } from '../model/owner.js';
import type { ResolvedOptions } from '../model/settings.js';
import type { LockPrimitive } from '../model/store.js';
import { Campaign, type CampaignServices } from '../features/elections/campaign.js';
import type { Term } from '../features/elections/term.js';
import type { Engine } from './engine.js';
import { readAcquireOptions, readWatchdogTimeout } from './acquire-options.js';
import { checkOptions, checkWork } from './checks.js';
import { WeakRegistry } from './weak-registry.js';

type ElectionServices = CampaignServices & Pick<Engine, 'store'>;

/** An election is the fenced lock whose name is its own after this. */
export const LEADER_KEY_PREFIX = 'rlock:leader:';
const DEFAULT_LEASE_MS = 10_000;
const registries = new WeakMap<ElectionServices, WeakRegistry<Election>>();

/** Gives the lease, if the options name one. */
export function readElectionOptions(options: LeaderElectionOptions = {}): number | undefined {
  checkOptions("An election's options", options, ['watchdogTimeout']);
  return readWatchdogTimeout(options.watchdogTimeout);
}

export class Election implements LeaderElection {
  readonly #engine: ElectionServices;
  readonly #lock: LockPrimitive;
  readonly #campaign: Campaign;
  #leaseMs: number | undefined;

  private constructor(
    engine: ElectionServices,
    readonly name: string,
  ) {
    this.#engine = engine;
    this.#lock = engine.store.open('leader', LEADER_KEY_PREFIX + name);
    this.#campaign = new Campaign(engine, name, this.#lock, termOptions(name, DEFAULT_LEASE_MS));
    if (!registries.has(engine)) registries.set(engine, new WeakRegistry());
    this.#setKept(false);
  }

  /** The client's one election of this name. */
  static of(engine: ElectionServices, name: string, options?: LeaderElectionOptions): Election {
    const leaseMs = readElectionOptions(options);
    const election = Election.find(engine, name) ?? new Election(engine, name);
    if (leaseMs !== undefined) election.#setLease(leaseMs);
    return election;
  }

  static find(engine: ElectionServices, name: string): Election | undefined {
    return registries.get(engine)?.get(name);
  }

  get isLeader(): boolean {
    return this.#campaign.term?.isLeading ?? false;
  }

  /** Neither started nor stopped so far. */
  get isNew(): boolean {
    return this.#campaign.isNew;
  }

  get isCandidate(): boolean {
    return this.#campaign.isStarted;
  }

  get term(): LeaderTerm | undefined {
    return this.isLeader ? this.#campaign.term?.view : undefined;
  }

  /** As `Campaign` has it. */
  get termForCaller(): Term | null | undefined {
    return this.#campaign.termForCaller;
  }

  whenDecided<T>(call: () => Promise<T>, ifFollower: () => T): Promise<T> {
    return this.#campaign.whenDecided(call, ifFollower);
  }

  start(): void {
    this.#campaign.start();
    this.#setKept(true);
  }

  stop(): Promise<void> {
    const { isNew } = this.#campaign;
    const stopped = this.#campaign.stop();
    if (isNew) this.#setKept(true);
    else void stopped.then(() => this.#freeIfUnused());
    return stopped;
  }

  resign(): Promise<void> {
    return this.#campaign.resign();
  }

  async leader(): Promise<Leader | null> {
    const [holder] = (await this.#engine.lifecycle.command(() => this.#lock.inspect())).holders;
    if (!holder) return null;
    const { owner, fencingToken = 0, ageMs = 0 } = holder;
    const isSelf = clientOf(owner) === clientOf(this.#engine.nextOwner());
    return { ...partyOf(owner), fencingToken, ageMs, isSelf };
  }

  onChange(listener: (isLeader: boolean) => void): () => void {
    checkWork(listener);
    const own = (isLeader: boolean): void => listener(isLeader);
    const { listeners } = this.#campaign;
    listeners.add(own);
    return this.#keepUntil(() => listeners.delete(own));
  }

  whileLeader(task: (term: LeaderTerm) => unknown): () => void {
    return this.#keepUntil(this.#campaign.addTask(checkWork(task)));
  }

  #keepUntil(remove: () => void): () => void {
    this.#setKept(true);
    return () => {
      remove();
      if (!this.#campaign.isNew) this.#freeIfUnused();
    };
  }

  #freeIfUnused(): void {
    this.#setKept(this.#campaign.isStarted || this.#campaign.hasTasksOrListeners);
  }

  /** One that is not kept is freed once the app has no reference to it either. */
  #setKept(isKept: boolean): void {
    registries.get(this.#engine)!.set(this.name, this, isKept);
  }

  #setLease(leaseMs: number): void {
    if (leaseMs !== (this.#leaseMs ??= leaseMs)) {
      throw new LockUsageError(
        `The election ${JSON.stringify(this.name)} has a watchdogTimeout of ${this.#leaseMs} ms, so it cannot also have one of ${leaseMs} ms`,
      );
    }
    this.#campaign.setOptions(termOptions(this.name, leaseMs));
    this.#setKept(true);
  }
}

function termOptions(label: string, watchdogTimeout: number): ResolvedOptions {
  return readAcquireOptions({ waitTime: Infinity, outageTimeout: Infinity, watchdogTimeout, label });
}
