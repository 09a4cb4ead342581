import { LockUsageError } from '../../../../model/errors.js';
import type { Settings } from '../../../../model/settings.js';
import { UnconfirmedError } from '../../../../model/claim.js';
import { realClock } from '../../../../time/clock.js';
import { connectionTimers, timerOf } from '../../../../time/deadline-queue.js';
import { isDemoted, isDenied } from '../errors.js';
import type { Link } from '../link.js';
import type { Socket } from '../driver/watched-command.js';
import { type DataLossWatch, MAX_LOSS_HOLD_MS } from './data-loss.js';
import type { ServerInfo } from './info.js';
import type { Monitor } from './monitor.js';
import { PAUSE_MS } from './replica-set.js';

/** WAIT blocks its connection, so it is sent again and again, and releases get in between. */
const WAIT_MS = 100;
/** Where there are no offsets to count by, only a longer WAIT reaches a far replica. */
const LONG_WAIT_MS = 1000;
/** Each takes a round trip to the replicas. With more, a busy client would queue them without end. */
const MAX_WAITS_IN_FLIGHT = 2;
/** To see that the pause is over, and to look the primary up, unless `commandTimeout` is longer. */
const MIN_LOOK_UP_MS = 1500;
/** How long a refusal of WAIT is believed. The right may be granted later. */
const WAIT_REFUSAL_MS = 60_000;

/** Replies to writes that a caller will rely on. Exactly one of its functions is called. */
export interface HeldReply {
  /** WAIT counts only the writes of its own connection. */
  readonly socket: Socket;
  /** A grant must also wait, or fail, while the server may have lost another holder's lock. */
  readonly isGrant: boolean;
  deliver(): void;
  fail(error: Error): void;
  /** Its connection no longer leads to the primary. */
  sendAgain(): void;
}

interface Entry {
  readonly reply: HeldReply;
  readonly since: number;
  /** How many replicas are known to have it. Nothing until a WAIT behind it has been answered. */
  confirmedBy: number | undefined;
  /** A replication offset that includes it, from the first reading after a WAIT fell short. */
  offset: number | undefined;
}

/** What a confirmer needs of its primary. */
export interface Confirmed {
  link(): Link;
  onDemoted(text: string): void;
  onNoWait(text: string): void;
}

/** Holds replies back until a failover or a loss of data can no longer make them untrue. */
export class Confirmer {
  private readonly entries: Entry[] = [];
  private waitsInFlight = 0;
  /** Writes have been sent that no WAIT is behind yet. */
  private owesWait = false;
  private waitIsRefusedUntil = 0;
  private readonly timer = timerOf(() => this.onTimer(), true);

  constructor(
    private readonly primary: Confirmed,
    private readonly monitor: Monitor,
    private readonly losses: DataLossWatch,
    private readonly settings: Pick<Settings, 'replicas' | 'commandTimeoutMs'>,
  ) {}

  /** How many replicas must have a write. */
  get required(): number {
    const { replicas } = this.settings;
    if (replicas) return replicas.count;
    const { required } = this.monitor.replicas;
    return required > 0 && realClock.now() >= this.waitIsRefusedUntil ? required : 0;
  }

  get isEmpty(): boolean {
    return this.entries.length === 0;
  }

  /** Call it right behind a write whose reply may be held, so that it costs no round trip more. */
  expect(): void {
    this.monitor.refreshIfStale();
    this.owesWait = this.required > 0;
    if (this.owesWait && this.waitsInFlight < MAX_WAITS_IN_FLIGHT) this.sendWait();
  }

  /** Whether any reply on `socket` may be delivered at once, as on a healthy single server. */
  isClear(socket: Socket): boolean {
    const { monitor, losses } = this;
    if (this.required > 0 || !monitor.covers(socket) || monitor.info?.isReplica) return false;
    return losses.refusal === undefined && realClock.now() >= losses.holdsGrantsUntil;
  }

  hold(reply: HeldReply): void {
    this.settle([{ reply, since: realClock.now(), confirmedBy: undefined, offset: undefined }]);
  }

  /**
   * Counts the replicas that `info` shows to have each held write. WAIT asks for the connection's
   * latest write, so under steady traffic it never counts a replica that is over `WAIT_MS` away.
   */
  countByOffset(info: ServerInfo, socket: Socket): void {
    // A service may hide the offsets.
    if (info.offset === 0) return;
    for (const entry of this.entries) {
      if (entry.reply.socket !== socket || entry.confirmedBy === undefined) continue;
      const offset = (entry.offset ??= info.offset);
      const count = info.replicas.filter((it) => it.isOnline && it.offset >= offset).length;
      entry.confirmedBy = Math.max(entry.confirmedBy, count);
    }
  }

  /** Something has changed that the held replies may have been waiting for. */
  review(): void {
    this.settle(this.entries.splice(0));
  }

  /** `error` fails what is held. Without one it is sent again, to whichever server is next. */
  close(error?: Error): void {
    connectionTimers.cancel(this.timer);
    this.owesWait = false;
    for (const { reply } of this.entries.splice(0)) {
      if (error) reply.fail(error);
      else reply.sendAgain();
    }
  }

  /** Settles the entries that can be, keeps the others, and asks for what they lack. */
  private settle(entries: readonly Entry[]): void {
    const time = realClock.now();
    const { required, monitor } = this;
    let needsWait = this.owesWait;
    for (const entry of entries) {
      const outcome = this.judge(entry, time);
      if (outcome instanceof Error) entry.reply.fail(outcome);
      else if (outcome !== 'hold') entry.reply[outcome]();
      else {
        this.entries.push(entry);
        // The replica that has gone may be one of those that were counted.
        if (monitor.replicas.hasMissing) entry.confirmedBy = undefined;
        needsWait ||= this.waitsInFlight === 0 && (entry.confirmedBy ?? 0) < required;
        if (!monitor.covers(entry.reply.socket)) monitor.refreshIfStale();
      }
    }
    if (needsWait && this.waitsInFlight < MAX_WAITS_IN_FLIGHT) this.sendWait();
    // It may fire once more after the last entry has gone, which costs less than stopping it.
    if (!this.isEmpty && this.timer.position === -1)
      connectionTimers.set(this.timer, time + WAIT_MS);
  }

  private onTimer(): void {
    this.review();
    if (!this.isEmpty) this.monitor.refreshIfStale();
  }

  private judge(entry: Entry, time: number): 'deliver' | 'sendAgain' | 'hold' | Error {
    const { monitor, losses } = this;
    const { reply } = entry;
    const link = this.primary.link();
    if (reply.socket !== link.socket) return 'sendAgain';
    const refuse = (why: string): Error => new UnconfirmedError(`${link.subject} ${why}`);
    if (!monitor.covers(reply.socket)) {
      const isSilent = time - Math.max(entry.since, monitor.readAt) >= this.maxHoldMs;
      return isSilent ? refuse('did not answer INFO') : 'hold';
    }
    if (monitor.info?.isReplica) return 'sendAgain';
    if (reply.isGrant && losses.refusal) return refuse(losses.refusal);
    if (!this.isOnReplicas(entry)) return this.shortfallOf(entry, time) ?? 'hold';
    if (!reply.isGrant) return 'deliver';
    if (time < losses.holdsGrantsUntil) {
      const heldMs = losses.holdsGrantsUntil - entry.since;
      const keepsEvicting = heldMs > this.maxHoldMs + MAX_LOSS_HOLD_MS;
      return keepsEvicting ? refuse('keeps evicting keys, so nothing is granted') : 'hold';
    }
    // The grant may be among what was lost, and it has no lease yet that would be checked.
    return entry.since <= (losses.lastLoss?.seenAt ?? -Infinity) ? 'sendAgain' : 'deliver';
  }

  private get maxHoldMs(): number {
    return PAUSE_MS + Math.max(this.settings.commandTimeoutMs, MIN_LOOK_UP_MS);
  }

  private isOnReplicas({ confirmedBy = 0 }: Entry): boolean {
    const { required } = this;
    return required === 0 || (confirmedBy >= required && !this.monitor.replicas.hasMissing);
  }

  /** Nothing while it is worth waiting longer. */
  private shortfallOf({ since, confirmedBy }: Entry, time: number): Error | undefined {
    const { replicas } = this.monitor;
    const limitMs = this.settings.replicas?.timeoutMs ?? this.maxHoldMs;
    const isOver = time - since >= limitMs;
    if (replicas.hasMissing) {
      const why = 'one has gone, and it is not clear whether this server is still the primary';
      return isOver ? unconfirmed(why) : undefined;
    }
    if (confirmedBy === undefined || !(isOver || replicas.areAllLagging)) return undefined;
    const counts = `${confirmedBy} of ${this.required} did`;
    if (this.settings.replicas) return unconfirmed(`${counts} within ${limitMs} ms`);
    return unconfirmed(
      `${counts}, so a failover could lose it. Repair or remove the replicas of ` +
        `${this.primary.link().subject}. To accept a second holder instead, set replicas: { count: 0 }.`,
    );
  }

  private sendWait(): void {
    const { required, settings, monitor } = this;
    const link = this.primary.link();
    this.owesWait = false;
    if (required === 0 || !link.socket || monitor.replicas.hasMissing) return;
    const hidesOffsets = monitor.covers(link.socket) && !monitor.info?.offset;
    const limitMs = settings.replicas?.timeoutMs ?? WAIT_MS;
    const waitMs = Math.min(hidesOffsets ? LONG_WAIT_MS : WAIT_MS, limitMs);
    const args = [String(required), String(waitMs)];
    this.waitsInFlight++;
    link.sendBlocking('wait', args, waitMs, settings.commandTimeoutMs, {
      onReply: (count, _mayBeRepeat, socket) => {
        this.waitsInFlight--;
        // Replies come in order, so each write that has been answered on this socket came before it.
        for (const entry of this.entries) {
          if (entry.reply.socket === socket) entry.confirmedBy = Number(count);
        }
        if (Number(count) < required) void monitor.read();
        this.review();
      },
      onErrorReply: (text) => {
        this.waitsInFlight--;
        this.onRefusal(text);
      },
      onFailure: (error) => {
        this.waitsInFlight--;
        if (link.socket && link === this.primary.link()) this.close(unconfirmed(error.message));
      },
    });
  }

  /** After any other error, the timer sends the next WAIT. */
  private onRefusal(text: string): void {
    if (isDemoted(text)) {
      this.primary.onDemoted(text);
      this.close();
    } else if (!isDenied(text) && !text.startsWith('ERR')) {
      const isLate = (entry: Entry): boolean => realClock.now() - entry.since >= this.maxHoldMs;
      if (this.entries.some(isLate)) this.close(unconfirmed(text));
    } else if (this.settings.replicas) {
      this.close(
        new LockUsageError(`The replicas option needs WAIT, which Redis refuses: ${text}`),
      );
    } else {
      this.waitIsRefusedUntil = realClock.now() + WAIT_REFUSAL_MS;
      this.primary.onNoWait(text);
      this.review();
    }
  }
}

function unconfirmed(why: string): Error {
  return new UnconfirmedError(`The replicas did not confirm the write: ${why}`);
}
