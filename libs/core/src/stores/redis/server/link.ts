import type { Writable } from 'node:stream';
import { setImmediate } from 'node:timers';
import { LockUnavailableError, LockUsageError } from '../../../model/errors.js';
import { closedError, NoEffectError } from '../../../model/claim.js';
import { ignore } from '../../../model/support.js';
import { realClock } from '../../../time/clock.js';
import { connectionTimers, timerOf } from '../../../time/deadline-queue.js';
import { addressOf, type Connection } from './connection.js';
import { isEnded, isOutOfRetries, isReplyError } from './driver/failures.js';
import {
  type Client,
  countUnanswered,
  databaseOf,
  dropHandshakeLeftovers,
  isCluster,
  socketOf,
} from './driver/internals.js';
import { type Gate, type Receiver, type Socket, watchCommand } from './driver/watched-command.js';
import type { WatchedCommand } from './driver/watched-command.js';
import { isDemoted, isTransient, safeText } from './errors.js';

/** The timer may fire once more after the link goes idle, which costs less than stopping it. */
const IDLE_MS = 50;
const REOPEN_MS = 250;
/** An idle Redis looks at the time limits of blocked commands ten times a second. */
const BLOCK_OVERRUN_MS = 100;
/** Many operations are refused together, and the next primary may take a while to appear. */
const REROUTE_INTERVAL_MS = 1000;

/** One ioredis client, on which every command is answered or given up in bounded time. */
export class Link implements Gate {
  readonly client: Client;
  private readonly pending = new Set<WatchedCommand>();
  /** After a stall timers run before sockets are read, and a reply may be waiting there. */
  private readonly timer = timerOf(() => setImmediate(this.expire, realClock.now()), true);
  private lastError: string | undefined;
  private fault: Error | undefined;
  private staysConnected = false;
  private readonly reopening = timerOf(() => this.reopen(), true);
  private reroutedAt = -Infinity;
  /** The socket that is known to be in the right database, and our SELECT that is under way. */
  private selectedOn: Socket | undefined;
  private selecting: WatchedCommand | undefined;
  private corked: Writable | undefined;
  /** How long the blocking commands that are under way may keep a later one waiting. */
  private blockedMs = 0;

  /** `checkKey` is a key that this user may write, and that never exists. */
  constructor(
    private readonly connection: Connection,
    readonly checkKey = 'rlock-check',
  ) {
    this.client = connection.client;
    if (!connection.isOurs) return;
    this.client.on('error', (error: unknown) => (this.lastError = safeText(error)));
    this.client.on('ready', () => (this.lastError = undefined));
  }

  /** How many commands await their answers. */
  get load(): number {
    return this.pending.size;
  }

  get isOurs(): boolean {
    return this.connection.isOurs;
  }

  /** Whether commands that are not ours await their answers, such as the app's. */
  get carriesOtherCommands(): boolean {
    return !isCluster(this.client) && countUnanswered(this.client) > this.pending.size;
  }

  /** Where a command would be written now. Nothing while it would have to wait, or on a cluster. */
  get socket(): (Socket & Writable) | undefined {
    const { client } = this;
    const stream = client.status === 'ready' && !isCluster(client) ? socketOf(client) : undefined;
    return stream?.destroyed ? undefined : stream;
  }

  connect(): void {
    if (this.connection.isOurs) this.client.connect().catch(ignore);
  }

  /** Connects a client of ours, and keeps it connected until `close`. */
  stayConnected(): void {
    if (!this.connection.isOurs) return;
    this.staysConnected = true;
    // ioredis gives up for good in several ways, as when a failover is announced during its look-up.
    this.client.on('end', () => {
      if (!this.fault) connectionTimers.set(this.reopening, realClock.now() + REOPEN_MS);
    });
    this.client.on('connecting', () => dropHandshakeLeftovers(this.client));
    this.connect();
  }

  send(name: string, args: string[], timeoutMs: number, to: Receiver): void {
    if (this.fault) return to.onFailure(this.fault);
    const deadline = realClock.now() + this.blockedMs + timeoutMs;
    this.dispatch(watchCommand(name, args, deadline, to, this));
  }

  /** For a command that Redis may block on for `blockMs`. That counts against no time limit. */
  sendBlocking(
    name: string,
    args: string[],
    blockMs: number,
    timeoutMs: number,
    to: Receiver,
  ): void {
    const allowedMs = blockMs + BLOCK_OVERRUN_MS;
    const end = (): Receiver => {
      this.blockedMs -= allowedMs;
      return to;
    };
    this.blockedMs += allowedMs;
    this.send(name, args, timeoutMs, {
      onReply: (reply, mayBeRepeat, socket) => end().onReply(reply, mayBeRepeat, socket),
      onErrorReply: (text, mayBeRepeat, socket) => end().onErrorReply(text, mayBeRepeat, socket),
      onFailure: (error) => end().onFailure(error),
    });
  }

  /**
   * After a failed SELECT ioredis carries on in database 0, where our locks would exclude nobody.
   * So nothing is written to a socket until a SELECT of our own has succeeded on it.
   */
  admits(command: WatchedCommand, socket: Socket): boolean {
    if (socket === this.selectedOn || command === this.selecting) return true;
    if (databaseOf(this.client) === 0) return true;
    // Not from inside ioredis's write, which has yet to queue `command` for its reply.
    realClock.nextTick(() => this.select(command));
    return false;
  }

  /** Rejects with Redis's own words if it answers with an error. */
  call(name: string, args: string[], timeoutMs: number): Promise<unknown> {
    return new Promise((resolve, reject) => {
      this.send(name, args, timeoutMs, {
        onReply: resolve,
        onErrorReply: (text) => reject(new LockUnavailableError(`${this.subject} said: ${text}`)),
        onFailure: reject,
      });
    });
  }

  /** What is sent from now until `uncork` goes out in one write. */
  cork(): this {
    (this.corked = this.socket)?.cork();
    return this;
  }

  uncork(): void {
    this.corked?.uncork();
    this.corked = undefined;
  }

  /** Redis has answered `text`, so the connection may lead to a former primary. */
  reroute(text: string): void {
    if (!isDemoted(text) || this.client.status !== 'ready') return;
    if (realClock.now() < this.reroutedAt + REROUTE_INTERVAL_MS) return;
    this.reroutedAt = realClock.now();
    if (this.connection.isOurs) return this.client.disconnect(true);
    // A script's READONLY is hidden in its reply. The user's `reconnectOnError` sees a plain write's.
    this.call('pexpire', [this.checkKey, '1'], REROUTE_INTERVAL_MS).catch(ignore);
  }

  /** Commands that are unanswered, and any that are sent later, fail with `reason`. */
  close(reason = closedError()): void {
    this.fault = reason;
    for (const command of this.pending) this.abandon(command, this.fault);
    connectionTimers.cancel(this.timer);
    connectionTimers.cancel(this.reopening);
    if (this.connection.isOurs) this.client.disconnect();
  }

  get subject(): string {
    return `Redis at ${addressOf(this.client)}`;
  }

  /** What last went wrong with a connection of ours, to append to a message. */
  get cause(): string {
    return this.lastError ? `: ${this.lastError}` : '';
  }

  /** Whether another connection follows one that has ended. */
  private get hasSuccessor(): boolean {
    return this.staysConnected || this.connection.isReplaced === true;
  }

  private reopen(): void {
    if (this.client.status === 'end') this.connect();
  }

  private dispatch(command: WatchedCommand): void {
    this.pending.add(command);
    this.checkBy(command.deadline);
    command.sendOn(
      this.client,
      (reply) => this.onReply(command, reply),
      (error: Error) => this.onError(command, error),
    );
  }

  /** Asks for the database on behalf of `first` and of all that are withheld after it. */
  private select(first: WatchedCommand): void {
    if (this.selecting || !this.pending.has(first)) return;
    const database = String(databaseOf(this.client));
    const pendingBeforeSelect = new Set(this.pending);
    const end = (then: (withheld: WatchedCommand) => void): void => {
      this.selecting = undefined;
      [...this.pending].filter(({ state }) => state === 'withheld').forEach(then);
    };
    const sendAgain = (withheld: WatchedCommand): void => {
      if (this.fault) return;
      const copy = withheld.copy();
      this.settle(withheld);
      this.dispatch(copy);
    };
    const receiver: Receiver = {
      onReply: () => {
        this.selectedOn = this.selecting?.socket;
        end(sendAgain);
      },
      onErrorReply: (text) => {
        const why = `refuses the database number ${database}: ${text}`;
        end((it) => {
          // This error is older than a command that began after the SELECT, so that one asks again.
          if (!pendingBeforeSelect.has(it)) sendAgain(it);
          else if (isTransient(text) || /^(BUSY|NOAUTH)/.test(text)) this.giveUp(it, why);
          else this.abandon(it, new LockUsageError(`${this.subject} ${why}`));
        });
      },
      // Those that have time left ask again.
      onFailure: () => end(sendAgain),
    };
    this.selecting = watchCommand('select', [database], first.deadline, receiver, this);
    this.dispatch(this.selecting);
  }

  private settle(command: WatchedCommand): Receiver | undefined {
    if (this.pending.delete(command) && this.pending.size === 0)
      this.checkBy(realClock.now() + IDLE_MS);
    return command.finish();
  }

  private onReply(command: WatchedCommand, reply: unknown): void {
    if (command.state !== 'live') return;
    this.settle(command)?.onReply(reply, command.mayBeRepeat, command.socket!);
  }

  private onError(command: WatchedCommand, error: Error): void {
    if (command.state !== 'live') return;
    const text = safeText(error);
    // Errors of the handshake, such as a wrong password, reach commands that were never sent.
    if (isReplyError(error) && command.socket) {
      this.settle(command)?.onErrorReply(text, command.mayBeRepeat, command.socket);
    } else if (isOutOfRetries(text) || (this.hasSuccessor && isEnded(text))) {
      const mayBeRepeat = command.mayBeRepeat || command.socket?.destroyed === true;
      this.settle(command)?.onErrorReply(text + this.cause, mayBeRepeat);
    } else {
      this.giveUp(command, `is unavailable: ${this.lastError ?? text}`);
    }
  }

  private checkBy(time: number): void {
    if (time < this.timer.dueAt) connectionTimers.set(this.timer, time);
  }

  private readonly expire = (time: number): void => {
    for (const command of this.pending) {
      if (command.deadline > time) this.checkBy(command.deadline);
      else this.giveUp(command, `did not answer within commandTimeout${this.cause}`);
    }
  };

  private giveUp(command: WatchedCommand, why: string): void {
    const Failure = command.socket ? LockUnavailableError : NoEffectError;
    this.abandon(command, new Failure(`${this.subject} ${why}`));
  }

  private abandon(command: WatchedCommand, error: Error): void {
    command.state = 'abandoned';
    this.settle(command)?.onFailure(error);
  }
}
