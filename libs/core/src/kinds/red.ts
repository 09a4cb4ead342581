import { setTimeout as sleep } from 'node:timers/promises';
import { LockUnavailableError } from '../model/errors.js';
import type { LockInspection } from '../model/inspection.js';
import { GRANTED, NOT_HELD } from '../model/store.js';
import type {
  Attempt,
  Claim,
  Listener,
  LockPrimitive,
  Release,
  Stay,
  Succession,
} from '../model/store.js';
import { ignore, jittered } from '../model/support.js';
import { Mutex } from './mutex.js';
import { mutex } from './mutex.lua.js';
import type { Nodes } from './nodes.js';
import { poll } from './poll.js';
import type { Rule, Tally } from './poll.js';
import { describe, RECHECK_MS } from './protocol.js';

const SPLIT_RETRY_MS = 40;
/** Waiters vote about this long after a release, at random, or the nearest would always win. */
const WAKE_SPREAD_MS = 4;
/** A caller that will not wait still votes again after a split, or every rival could go home. */
const MOST_ROUNDS = 3;

/** Nothing for a vote in favour. */
type Objection = { readonly holder: string; readonly retryInMs: number } | undefined;

/** The plain lock on one of the nodes. */
class Voter extends Mutex {
  vote(claim: Claim): Promise<Objection> {
    const args = [claim.owner, String(claim.leaseMs), describe('red', claim)] as const;
    return this.server.run(mutex.vote, this.place, [this.place.key], args, (reply) =>
      Array.isArray(reply) ? { retryInMs: Number(reply[0]), holder: String(reply[1]) } : undefined,
    );
  }

  retract({ owner }: Claim): Promise<unknown> {
    return this.server.run(mutex.retract, this.place, [this.place.key], [owner], Boolean);
  }
}

/**
 * Each round of votes has an owner of its own, so that taking back a lost round can never remove a
 * vote of the next. This is the round that a claim is on.
 */
const ballots = new WeakMap<Claim, Claim>();
let rounds = 0;

/** RedLock: the plain lock on each of several independent servers, held while a quorum agrees. */
export class RedLock implements LockPrimitive {
  readonly kind = 'red';
  readonly admits = 'one';
  readonly id: string;
  private readonly voters: readonly Voter[];
  /** How many servers can be against or away. */
  private readonly spare: number;

  constructor(
    private readonly nodes: Nodes,
    readonly name: string,
    private readonly quorum: number,
  ) {
    this.id = `red:${name}`;
    this.voters = nodes.servers.map((it) => new Voter(it, it.place(name), 'red'));
    this.spare = this.voters.length - quorum;
  }

  async attempt(claim: Claim, stay: Stay): Promise<Attempt> {
    for (let round = 1; ; round++) {
      const ballot = ballots.get(claim) ?? { ...claim, owner: `${claim.owner}.${++rounds}` };
      ballots.set(claim, ballot);
      const { yes, no, errors } = await this.ask(
        (it) => it.vote(ballot),
        (objection) => !objection,
      );
      this.nodes.checkDistinct();
      if (yes.length >= this.quorum) return GRANTED;

      ballots.delete(claim);
      // If late votes can complete a quorum, others may take it for a holder and need waking.
      const mayHaveWon = no.length + errors.length <= this.spare;
      for (const voter of this.voters) {
        (mayHaveWon ? voter.release(ballot, 'leaves', 0) : voter.retract(ballot)).catch(ignore);
      }
      const heldFor = this.heldFor(no);
      const retryInMs = heldFor ?? jittered(SPLIT_RETRY_MS * round);
      if (heldFor || stay !== 'leaves' || round === MOST_ROUNDS)
        return { granted: false, retryInMs };
      await sleep(retryInMs);
    }
  }

  async renew(claim: Claim, leaseMs: number, holdCount: number): Promise<boolean> {
    const ballot = ballots.get(claim) ?? claim;
    const { yes, no } = await this.ask(
      (it) => it.renew(ballot, leaseMs, holdCount),
      Boolean,
      // Without a slow node's answer it would fail anyway.
      { refusals: this.spare + 1, isPatient: true },
    );
    if (yes.length >= this.quorum) return true;
    if (no.length > this.spare) return false;
    throw new LockUnavailableError(
      `Only ${yes.length} of the ${this.quorum} nodes needed confirmed ${JSON.stringify(this.name)}`,
    );
  }

  async release(claim: Claim, _next: Succession, lingerMs: number): Promise<Release> {
    const ballot = ballots.get(claim) ?? claim;
    const { yes, no } = await this.ask(
      (it) => it.release(ballot, 'leaves', lingerMs),
      (it) => it.held,
    );
    if (no.length > this.spare) return NOT_HELD;
    return { held: true, retryInMs: Math.max(0, ...yes.map((it) => it.retryInMs)) };
  }

  /** A release reaches a quorum, so hearing any quorum is enough. */
  listen(claim: Claim, listener: Listener): () => void {
    const deaf = new Set<Voter>();
    // Every node sends a message, and the soonest draw counts.
    const spread = (): number => Math.random() * WAKE_SPREAD_MS * this.voters.length;
    const stops = this.voters.map((voter) =>
      voter.listen(claim, {
        wake: (afterMs) => listener.wake(afterMs + spread()),
        setHearing: (hearing) => {
          if (hearing) deaf.delete(voter);
          else deaf.add(voter);
          listener.setHearing(deaf.size <= this.spare);
        },
      }),
    );
    return () => stops.forEach((stop) => stop());
  }

  /** It is taken for as long as too few servers are free to make a quorum. */
  async inspect(): Promise<LockInspection> {
    const { yes: free, no: taken } = await this.ask(
      (it) => it.inspect(),
      (it) => !it.locked,
    );
    if (free.length >= this.quorum) return free[0]!;
    const byLease = taken.toSorted((a, b) => b.remainingLeaseMs - a.remainingLeaseMs);
    return byLease[this.spare] ?? byLease.at(-1)!;
  }

  /** Removes only the owners that it saw by the verdict: a slow node may show the next holder. */
  async forceUnlock(): Promise<boolean> {
    const { yes: free, no: taken } = await this.ask(
      (it) => it.holdersToForce(),
      (holders) => holders.length === 0,
      { refusals: this.quorum },
    );
    if (free.length >= this.quorum) return false;
    await this.ask(
      (it) => it.force(taken.flat()),
      () => true,
    );
    return true;
  }

  private ask<Answer>(
    question: (voter: Voter) => Promise<Answer>,
    isYes: (answer: Answer) => boolean,
    rule?: Partial<Rule>,
  ): Promise<Tally<Answer>> {
    const usual = { quorum: this.quorum, refusals: this.nodes.majority };
    return poll(this.voters.map(question), { ...usual, ...rule }, isYes);
  }

  /** How long one owner has a majority. Nothing after a split vote, which its rivals undo. */
  private heldFor(objections: readonly Objection[]): number | undefined {
    const holder = objections[0]?.holder;
    const alike = objections.filter((it) => it?.holder === holder);
    if (alike.length < this.nodes.majority) return undefined;
    // It may be a round that is still lost and taken back in silence, so look again soon.
    return Math.min(RECHECK_MS, ...alike.map((it) => it?.retryInMs ?? 0));
  }
}
