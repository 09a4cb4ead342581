import { FinalRefusal, NoEffectError } from '../../model/claim.js';
import type { Attempt, Claim, Granted, Refused, Release } from '../../model/claim.js';
import { LockUnavailableError } from '../../model/errors.js';
import type { JobPrimitive, TickAnswer, TickStep } from '../../model/job-store.js';
import type { JobOutcome, JobSkipReason } from '../../model/jobs.js';
import type { KindRules } from '../../model/kind-rules.js';
import type { Listener } from '../../model/store-queue.js';
import type { Primitive } from '../../model/store.js';
import { ignore } from '../../model/support.js';

/** A tick that is further away comes from a clock that is wrong, and is not waited for. */
const MAX_EARLY_MS = 10_000;
/** An attempt that has been unanswered for longer than these have will not be granted any more. */
const MAX_FORMER_OWNERS = 16;
let claims = 0;

type StartAnswer = Exclude<TickAnswer, { type: 'reserved' }>;
export type SendStep = (
  step: TickStep,
  claim: Claim,
  formerOwners: string[],
) => Promise<TickAnswer>;

export interface TickGrant extends Granted {
  /** Which attempt at the tick it is. */
  readonly attempt: number;
}

export class TickSkipped extends FinalRefusal {
  constructor(
    name: string,
    readonly reason: JobSkipReason,
    /** The tick had been kept for this call, so another replica has taken it over. */
    readonly wasReserved: boolean,
  ) {
    super(name, 0);
  }
}

/** One call's try for one attempt at one tick, in the shape that the runtime waits for and renews. */
export class TickClaim implements Primitive {
  readonly name: string;
  /** Unique, so that it waits in a queue of its own. */
  readonly id = `job:${++claims}`;
  readonly rules: KindRules;
  /** What its release reports. Nothing until the work has run. */
  outcome: JobOutcome | undefined;
  /** Whether the store has answered any of its attempts. */
  wasAnswered = false;
  private wasReserved = false;
  private owners: readonly string[] = [];
  private attemptInFlight: Promise<unknown> | undefined;
  private readonly cancellation = new AbortController();

  constructor(
    private readonly job: JobPrimitive,
    readonly tick: number,
    private readonly send: SendStep,
  ) {
    this.name = job.name;
    this.rules = job.rules;
  }

  get shard(): string | undefined {
    return this.job.shard;
  }

  /** Aborts once `cancel` has ended its wait. */
  get signal(): AbortSignal {
    return this.cancellation.signal;
  }

  /**
   * Ends its wait, unless an attempt that is on its way is granted. Every other replica may have
   * been told by then that the tick is taken, so only this one can still run it.
   */
  async cancel(reason: unknown): Promise<void> {
    if (this.attemptInFlight) await this.attemptInFlight.catch(ignore);
    this.cancellation.abort(reason);
  }

  attempt(claim: Claim): Promise<Attempt> {
    const attempt = this.claimTick(claim).finally(() => (this.attemptInFlight = undefined));
    return (this.attemptInFlight = attempt);
  }

  renew(claim: Claim, leaseMs: number): Promise<boolean> {
    return this.job.renewRun(claim, this.tick, leaseMs);
  }

  release(claim: Claim): Promise<Release> {
    // Only the last owner can have run the work.
    const outcome = claim.owner === this.owners.at(-1) ? this.outcome : undefined;
    return this.job.endRun(claim, this.tick, outcome);
  }

  listen(claim: Claim, listener: Listener): () => void {
    return this.job.listen(claim, listener);
  }

  private async start(claim: Claim, formerOwners: string[]): Promise<StartAnswer> {
    try {
      return (await this.send('start', claim, formerOwners)) as StartAnswer;
    } catch (error) {
      // The reservation before it did have an effect, and must be given back.
      throw error instanceof NoEffectError ? new LockUnavailableError(error.message) : error;
    }
  }

  private async claimTick(claim: Claim): Promise<TickGrant | Refused> {
    const formerOwners = this.owners.filter((it) => it !== claim.owner).slice(-MAX_FORMER_OWNERS);
    this.owners = [...formerOwners, claim.owner];
    const first = await this.send('reserve', claim, formerOwners);
    this.wasAnswered = true;
    this.wasReserved ||= first.type === 'reserved';
    const answer = first.type === 'reserved' ? await this.start(claim, formerOwners) : first;
    const mayRunAgain = first.mayRunAgain || answer.mayRunAgain;
    if (answer.type === 'granted') {
      const { attempt, fencingToken } = answer;
      return { granted: true, attempt, fencingToken, mayRunAgain };
    }
    if (answer.type === 'skipped') return this.skipped(answer.reason, mayRunAgain);
    if (answer.type === 'early' && answer.retryInMs > MAX_EARLY_MS)
      return this.skipped('early', mayRunAgain);
    return { granted: false, retryInMs: answer.retryInMs, mayRunAgain };
  }

  private skipped(reason: JobSkipReason, mayRunAgain: boolean | undefined): Refused {
    const final = new TickSkipped(this.name, reason, this.wasReserved);
    return { granted: false, retryInMs: 0, final, mayRunAgain };
  }
}
