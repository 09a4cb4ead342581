import { LockUnavailableError, LockUsageError } from '../../../../model/errors.js';
import type { LockInspection } from '../../../../model/inspection.js';
import type { KindRules } from '../../../../model/kind-rules.js';
import { NOT_HELD } from '../../../../model/claim.js';
import type { Attempt, Claim, Handoff, Release } from '../../../../model/claim.js';
import type { Listener } from '../../../../model/store-queue.js';
import { ignore, jittered } from '../../../../model/support.js';
import type { Nodes } from '../../server/nodes.js';
import { type QuorumRule, type Tally, tally } from '../../server/quorum.js';
import { ReentrantLock } from '../reentrant/reentrant.js';
import { script } from '../reentrant/reentrant.lua.js';
import { RECHECK_MS } from '../../../../kinds/shared/timing.js';
import { describe, IF_GRANTED } from '../shared/protocol.js';

const SPLIT_RETRY_MS = 40;
/** Waiters vote about this long after a release, at random, or the nearest would always win. */
const WAKE_SPREAD_MS = 4;

interface Vote {
  /** Nothing for a vote in favour. */
  readonly objection: { readonly holder: string; readonly retryInMs: number } | undefined;
  /** It was sent more than once, and another copy may still reach the node. */
  readonly mayRunAgain: boolean;
}

/** The reentrant lock on one of the nodes. */
class Voter extends ReentrantLock {
  vote(claim: Claim): Promise<Vote> {
    const args = [claim.owner, String(claim.leaseMs), describe('red', claim)] as const;
    return this.run(script.vote, [this.keys.main], args, decodeVote, IF_GRANTED);
  }

  retract({ owner }: Claim): Promise<unknown> {
    return this.run(script.retract, [this.keys.main], [owner], Boolean);
  }
}

function decodeVote(reply: unknown, mayRunAgain: boolean): Vote {
  if (!Array.isArray(reply)) return { objection: undefined, mayRunAgain };
  return { objection: { retryInMs: Number(reply[0]), holder: String(reply[1]) }, mayRunAgain };
}

/**
 * The round of votes that each claim is on, with the quorum that it needs. Each round has an owner
 * of its own, so that taking back a lost round can never remove a vote of the next.
 */
const ballots = new WeakMap<Claim, Claim & { readonly quorum: number; isReleased?: boolean }>();
/** A claim's lost rounds that late votes could still win. Its every attempt and release ends them. */
const doubtfulBallots = new WeakMap<Claim, readonly Claim[]>();
let rounds = 0;

/** RedLock: the reentrant lock on each of several independent servers, held while a quorum agrees. */
export class RedLock {
  readonly id: string;
  readonly shard = 'nodes';
  private readonly voters: readonly Voter[];
  /** How many servers can be against or away. */
  private readonly spare: number;

  constructor(
    private readonly nodes: Nodes,
    readonly name: string,
    readonly rules: KindRules,
    private readonly quorum: number,
  ) {
    if (nodes.servers.length === 0) {
      throw new LockUsageError('A RedLock needs the nodes option: a list of independent servers');
    }
    this.id = `${rules.family}:${name}`;
    this.voters = nodes.servers.map((server) => new Voter(server, name, rules));
    this.spare = this.voters.length - quorum;
  }

  async attempt(claim: Claim): Promise<Attempt> {
    const { quorum } = this;
    const ballot = ballots.get(claim) ?? { ...claim, quorum, owner: `${claim.owner}.${++rounds}` };
    ballots.set(claim, ballot);
    this.endDoubtfulBallots(claim);
    const { yes, no, errors } = await this.ask((it) => it.vote(ballot), isInFavour);
    this.nodes.checkDistinct();
    // Majorities overlap, so if a majority of the votes was resent, so was one that is counted here.
    const mayRunAgain = [...yes, ...no].some((vote) => vote.mayRunAgain);
    if (yes.length >= quorum) return { granted: true, mayRunAgain };

    ballots.delete(claim);
    if (mayRunAgain) doubtfulBallots.set(claim, [...(doubtfulBallots.get(claim) ?? []), ballot]);
    // If late votes can complete a quorum, others may take it for a holder and need waking.
    const mayHaveWon = no.length + errors.length <= this.spare;
    for (const voter of this.voters) {
      (mayHaveWon ? voter.release(ballot, 'none', 0) : voter.retract(ballot)).catch(ignore);
    }
    const heldFor = this.heldFor(no);
    if (heldFor !== undefined) return { granted: false, retryInMs: heldFor, mayRunAgain };
    return { granted: false, retryInMs: jittered(SPLIT_RETRY_MS), isUndecided: true, mayRunAgain };
  }

  async renew(claim: Claim, leaseMs: number, holdCount: number): Promise<boolean> {
    const ballot = ballots.get(claim)!;
    const refusals = this.voters.length - ballot.quorum + 1;
    // Without a slow node's answer it would fail anyway.
    const rule = { refusals, waitsForAll: true };
    const renewals = await this.ask((it) => it.renew(ballot, leaseMs, holdCount), Boolean, rule);
    let { length: confirmed } = renewals.yes;
    if (renewals.no.length >= refusals) return false;
    if (confirmed < this.quorum && confirmed >= ballot.quorum && !ballot.isReleased) {
      // A call that needs every node has re-entered a majority's lease, which may lack some votes.
      confirmed = (await this.ask((it) => it.vote(ballot), isInFavour, rule)).yes.length;
    }
    if (confirmed >= this.quorum) return true;
    throw new LockUnavailableError(
      `Only ${confirmed} of the ${this.quorum} nodes needed confirmed ${JSON.stringify(this.name)}`,
    );
  }

  async release(claim: Claim, _handoff: Handoff, delayMs: number): Promise<Release> {
    const ballot = Object.assign(ballots.get(claim) ?? { ...claim }, { isReleased: true });
    this.endDoubtfulBallots(claim);
    const { yes, no } = await this.ask((it) => it.release(ballot, 'none', delayMs), wasHeld);
    if (no.length > this.spare) return NOT_HELD;
    return { held: true, retryInMs: Math.max(0, ...yes.map((it) => it.retryInMs)) };
  }

  /** A release reaches a quorum, so a subscription on any quorum is enough. */
  listen(claim: Claim, listener: Listener): () => void {
    const unsubscribed = new Set<Voter>();
    // Every node sends a message, and the soonest draw counts.
    const spread = (): number => Math.random() * WAKE_SPREAD_MS * this.voters.length;
    const stops = this.voters.map((voter) =>
      voter.listen(claim, {
        wake: (afterMs) => listener.wake(afterMs + spread()),
        setSubscribed: (isSubscribed) => {
          if (isSubscribed) unsubscribed.delete(voter);
          else unsubscribed.add(voter);
          listener.setSubscribed(unsubscribed.size <= this.spare);
        },
      }),
    );
    return () => stops.forEach((stop) => stop());
  }

  /** It is taken for as long as too few servers are free to make a quorum. */
  async inspect(): Promise<LockInspection> {
    const { yes: free, no: taken } = await this.ask((it) => it.inspect(), isFree);
    if (free.length >= this.quorum) return free[0]!;
    const byLease = taken.toSorted((a, b) => b.remainingLeaseMs - a.remainingLeaseMs);
    return byLease[this.spare] ?? byLease.at(-1)!;
  }

  /** Removes only the owners that it saw by the verdict: a slow node may show the next holder. */
  async forceUnlock(): Promise<boolean> {
    const rule = { refusals: this.quorum };
    const { yes: free, no: taken } = await this.ask(
      async (it) => it.holdersToForce(await it.inspect()),
      isEmpty,
      rule,
    );
    if (free.length >= this.quorum) return false;
    await this.ask((it) => it.force(taken.flat()));
    return true;
  }

  private endDoubtfulBallots(claim: Claim): void {
    for (const lost of doubtfulBallots.get(claim) ?? [])
      for (const voter of this.voters) voter.release(lost, 'none', 0).catch(ignore);
  }

  private ask<Answer>(
    question: (voter: Voter) => Promise<Answer>,
    isYes: (answer: Answer) => boolean = () => true,
    rule?: Partial<QuorumRule>,
  ): Promise<Tally<Answer>> {
    const usual = { quorum: this.quorum, refusals: this.nodes.majority };
    return tally(this.voters.map(question), { ...usual, ...rule }, isYes);
  }

  /** How long one owner has a majority. Nothing after a split vote, which its rivals undo. */
  private heldFor(against: readonly Vote[]): number | undefined {
    const objections = against.map((vote) => vote.objection);
    const holder = objections[0]?.holder;
    const alike = objections.filter((it) => it?.holder === holder);
    if (alike.length < this.nodes.majority) return undefined;
    // It may be a round that is still lost and taken back in silence, so look again soon.
    return Math.min(RECHECK_MS, ...alike.map((it) => it?.retryInMs ?? 0));
  }
}

const isInFavour = (vote: Vote): boolean => vote.objection === undefined;
const wasHeld = (release: Release): boolean => release.held;
const isFree = (lock: LockInspection): boolean => !lock.locked;
const isEmpty = (list: readonly unknown[]): boolean => list.length === 0;
