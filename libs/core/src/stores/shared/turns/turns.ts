import type { Attempt, Contention, Ending, Granted, Handoff, Turn } from '../../../model/claim.js';
import type { Verdict, WaitMode } from '../../../model/claim.js';
import type { KindRules } from '../../../model/kind-rules.js';
import type { LocalQueue, Passable, QueuedCaller, StoreQueue } from '../../../model/store-queue.js';
import type { Waitable } from '../../../model/store-queue.js';
import { Places } from '../places.js';
import { type HandoffServices, LocalHandoff } from './local-handoff.js';

/** Grants by the store. Callers that the lock passes to in memory are not counted. */
const MAX_TURN_GRANTS = 16;
const MAX_TURN_MS = 20;

/**
 * Who follows a release while callers of this process wait.
 *
 * - `turn`: this process for a short time, and then the one that has waited longest.
 * - `earliest`: whoever has waited longest, in any process.
 * - `race`: whoever asks first.
 */
type Succession = 'turn' | 'earliest' | 'race';

const SUCCESSION: Partial<Record<string, Succession>> = {
  reentrant: 'turn',
  fenced: 'turn',
  leader: 'turn',
  limiter: 'earliest',
  write: 'race',
};

/** A run of grants within this process, as it stands for one of them. */
class ProcessTurn implements Turn {
  sharedClaim: LocalHandoff | undefined;
  private wasEnded = false;

  constructor(
    public startedAt: number,
    public grants = 1,
    /** How long Java had kept its first caller out. */
    readonly owedMs = 0,
  ) {}

  goesOn(time: number): boolean {
    return !this.wasEnded && this.grants < MAX_TURN_GRANTS && time - this.startedAt < MAX_TURN_MS;
  }

  /** Java gives no head start, so a lone caller keeps the lock for as long as it was kept out. */
  makesUp(time: number): boolean {
    return this.grants < MAX_TURN_GRANTS && time - this.startedAt < this.owedMs;
  }

  onContention(contention: Contention, sentAt: number): void {
    if (contention === 'outsiders') this.wasEnded = true;
    // A turn's time runs only while another process waits.
    else if (contention === 'nobody') [this.startedAt, this.grants] = [sentAt, 1];
  }
}

/** The store's side of a wait queue, for the kinds that have a say in who follows their release. */
export class Turns extends Places {
  /** What this process said at its last release, and the turn that it was in. */
  private released: { readonly handoff: Handoff; readonly turn: ProcessTurn } | undefined;
  /** Whether, since its last grant, this process has lost to Java or had to leave the lock alone. */
  private hasLostRace = false;

  constructor(
    queue: LocalQueue,
    private readonly succession: Succession,
    private readonly services: HandoffServices,
  ) {
    super(queue);
  }

  override onAnswer(
    caller: QueuedCaller,
    mode: WaitMode,
    answer: Attempt,
    sentAt: number,
  ): Attempt {
    super.onAnswer(caller, mode, answer, sentAt);
    if (!answer.granted) {
      if (answer.isByOutsider) this.hasLostRace = true;
      return answer;
    }
    const turn = this.turnOf(caller, answer, sentAt);
    // In a turn, the release of this grant says when to try next.
    const nextRetryInMs = this.succession === 'turn' ? caller.claim.leaseMs : answer.nextRetryInMs;
    return { granted: true, fencingToken: answer.fencingToken, nextRetryInMs, turn };
  }

  override onBackOff(): void {
    this.hasLostRace = true;
  }

  override pass(ending: Ending<Waitable>): Promise<Verdict> | undefined {
    const { queue } = this;
    const turn = ending.turn as ProcessTurn | undefined;
    const time = this.services.clock.now();
    if (!turn?.sharedClaim?.admits(queue.first!, time) || !this.mayKeep(ending, turn, time)) return;
    return turn.sharedClaim.pass(queue, time);
  }

  override handoffOf(ending: Ending<Waitable>): Handoff {
    const { queue } = this;
    const turn = (ending.turn as ProcessTurn | undefined) ?? new ProcessTurn(ending.provenAt);
    const handoff = ending.keepUntil ? 'none' : this.choose(ending, turn);
    if (handoff !== 'none') this.add(queue.first ?? ending);
    this.released = { handoff, turn };
    return handoff;
  }

  private choose(ending: Ending, turn: ProcessTurn): Handoff {
    const { first, waitMode } = this.queue;
    const time = this.services.clock.now();
    if (!first) return turn.makesUp(time) ? 'again' : 'none';
    if (waitMode === 'none' || this.succession === 'race') return 'none';
    if (this.succession === 'earliest') return 'local';
    return this.mayKeep(ending, turn, time) ? 'local' : waitMode;
  }

  private mayKeep({ leaseEndsAt, keepUntil }: Ending, turn: ProcessTurn, time: number): boolean {
    // Other processes sleep until the old lease ends, so they must be told of a shorter one.
    const lastsAsLong = time + this.queue.first!.claim.leaseMs >= leaseEndsAt;
    return !keepUntil && lastsAsLong && turn.goesOn(time);
  }

  private turnOf({ target, claim }: QueuedCaller, grant: Granted, sentAt: number): Turn {
    const { released, services } = this;
    const time = services.clock.now();
    const wasKept = released?.handoff === 'local' && this.succession === 'turn';
    const continued = wasKept || released?.handoff === 'again' ? released.turn : undefined;
    const turn = continued
      ? new ProcessTurn(continued.startedAt, continued.grants + 1, continued.owedMs)
      : new ProcessTurn(time, 1, this.hasLostRace ? time - claim.askedAt : 0);
    this.released = undefined;
    this.hasLostRace = false;
    // After `again`, the lock was reserved for this process although Java is waiting.
    if (grant.allowsLocalHandoff && claim.mayBePassed && released?.handoff !== 'again')
      turn.sharedClaim = new LocalHandoff(services, target as Passable, claim, sentAt, turn);
    return turn;
  }
}

export function openQueue(
  rules: KindRules,
  queue: LocalQueue,
  services: HandoffServices,
): StoreQueue {
  const succession = SUCCESSION[rules.kind];
  return succession ? new Turns(queue, succession, services) : new Places(queue);
}
