import type { Attempt, Ending, Handoff, Turn, Verdict, WaitMode } from '../../../model/claim.js';
import type { KindRules } from '../../../model/kind-rules.js';
import type { LocalQueue, QueuedCaller, StoreQueue, Waitable } from '../../../model/store-queue.js';
import { ignore } from '../../../model/support.js';
import { Places } from '../../shared/places.js';
import { type HandoffServices, LocalHandoff } from './local-handoff.js';
import type { Contention, OutsiderRefusal, Passable, PassableGrant } from './passable.js';

/** Grants by Redis. Callers that the lock passes to in memory are not counted. */
const MAX_TURN_GRANTS = 16;
const MAX_TURN_MS = 20;
/** The most that a lone caller makes up for, so that it cannot starve Java in turn. */
const MAX_LOST_RACES = 8;

/**
 * Who follows a release while callers of this process wait.
 *
 * - `turn`: this process for a short time, and then the one that has waited longest.
 * - `earliest`: the caller that has waited longest, in any process.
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
  handoff: LocalHandoff | undefined;
  private wasEnded = false;

  constructor(
    public startedAt: number,
    public grants = 1,
    /** How many races this process has lost to Java, and has yet to make up for. */
    readonly lostRaces = 0,
  ) {}

  goesOn(time: number): boolean {
    return !this.wasEnded && this.grants < MAX_TURN_GRANTS && time - this.startedAt < MAX_TURN_MS;
  }

  onContention(contention: Contention, sentAt: number): void {
    if (contention === 'outsiders') this.wasEnded = true;
    // A turn's time runs only while another process waits.
    else if (contention === 'nobody') [this.startedAt, this.grants] = [sentAt, 1];
  }
}

/** Redis's side of a wait queue, for the kinds that have a say in who follows their release. */
export class Turns extends Places {
  /** What this process said at its last release, and the turn that it was in. */
  private released: { readonly handoff: Handoff; readonly turn: ProcessTurn } | undefined;
  private lostRaces = 0;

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
      if ((answer as OutsiderRefusal).isByOutsider) this.lostRaces++;
      return answer;
    }
    const turn = this.turnOf(caller, answer, sentAt);
    // In a turn, the release of this grant says when to try next.
    const nextRetryInMs = this.succession === 'turn' ? caller.claim.leaseMs : answer.nextRetryInMs;
    return { granted: true, fencingToken: answer.fencingToken, nextRetryInMs, turn };
  }

  override pass(ending: Ending<Waitable>): Promise<Verdict> | undefined {
    const { queue } = this;
    const turn = ending.turn as ProcessTurn | undefined;
    const time = this.services.clock.now();
    if (!turn?.handoff?.admits(queue.first!, time) || !this.mayKeep(ending, turn, time)) return;
    return turn.handoff.pass(queue, time);
  }

  override handoffOf(ending: Ending<Waitable>): Handoff {
    const { queue } = this;
    const turn = (ending.turn as ProcessTurn | undefined) ?? new ProcessTurn(ending.provenAt);
    const returned = turn.handoff?.returnTokens();
    if (returned) queue.track(returned).catch(ignore);
    const handoff = ending.keepUntil ? 'none' : this.choose(ending, turn);
    if (handoff !== 'none') this.add(queue.first ?? ending);
    this.released = { handoff, turn };
    if (handoff === 'again') this.lostRaces = turn.lostRaces - 1;
    return handoff;
  }

  private choose(ending: Ending, turn: ProcessTurn): Handoff {
    const { first, waitMode } = this.queue;
    // Java gives no head start, so a lone caller that has lost races to it skips some of its own.
    if (!first) return turn.lostRaces > 0 ? 'again' : 'none';
    if (waitMode === 'none' || this.succession === 'race') return 'none';
    if (this.succession === 'earliest') return 'local';
    return this.mayKeep(ending, turn, this.services.clock.now()) ? 'local' : waitMode;
  }

  private mayKeep({ leaseEndsAt, keepUntil }: Ending, turn: ProcessTurn, time: number): boolean {
    // Other processes sleep until the old lease ends, so they must be told of a shorter one.
    const lastsAsLong = time + this.queue.first!.claim.leaseMs >= leaseEndsAt;
    return !keepUntil && lastsAsLong && turn.goesOn(time);
  }

  private turnOf({ target, claim }: QueuedCaller, grant: PassableGrant, sentAt: number): Turn {
    const { released, services } = this;
    const goesOn = this.succession === 'turn' && released?.handoff === 'local';
    const continued = goesOn ? released.turn : undefined;
    const turn = new ProcessTurn(
      continued?.startedAt ?? services.clock.now(),
      (continued?.grants ?? 0) + 1,
      Math.min(this.lostRaces, MAX_LOST_RACES),
    );
    [this.released, this.lostRaces] = [undefined, 0];
    // After `again`, the lock was reserved for this process although Java is waiting.
    if (grant.allowsLocalHandoff && claim.mayBePassed && released?.handoff !== 'again')
      turn.handoff = new LocalHandoff(services, target as Passable, claim, grant, sentAt, turn);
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
