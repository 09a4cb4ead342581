import { LockUnavailableError } from '../../../model/errors.js';
import { NoEffectError, UnconfirmedError } from '../../../model/claim.js';
import { ignore } from '../../../model/support.js';
import { realClock } from '../../../time/clock.js';
import { connectionTimers } from '../../../time/deadline-queue.js';
import { isDenied, isTransient, refusalOf } from './errors.js';
import type { Link } from './link.js';
import type { Primary } from './primary/primary.js';
import type { Router } from './router.js';
import { FAILED, SEVERAL, type Operation, type Script } from './script.js';
import type { Receiver, Socket } from './driver/watched-command.js';

const TRANSIENT_RETRY_MS = 50;
/** A slot that has moved may be moving again. After more redirections, nodes disagree for now. */
const MAX_REDIRECTIONS = 3;
/** How often a write is sent again because its connection changed before it was confirmed. */
const MAX_UNCONFIRMED_SENDS = 4;
const READ_ON_REPLICA = 'READONLY the server is a replica';
const UNHEARD: Receiver = { onReply: ignore, onErrorReply: ignore, onFailure: ignore };

/** `mayBeRepeat` says that the operation may have run before, with its reply lost. */
export type Decode<T> = (reply: unknown, mayBeRepeat: boolean) => T;

/**
 * Marks the replies that a caller relies on, which are held until the write is safe. An operation
 * must write whenever it gives such a reply, even as a repeat, or WAIT would have nothing to count.
 */
export interface Confirmation {
  readonly isGrant: boolean;
  appliesTo(reply: unknown): boolean;
}

/**
 * A class, because after a burst V8 puts the objects of a literal straight into its old heap. There
 * they would keep their promises alive until a full collection.
 */
export class ScriptCall {
  constructor(
    readonly operation: Operation,
    readonly keys: readonly string[],
    readonly args: readonly string[],
    readonly decode: Decode<unknown>,
    readonly confirmation: Confirmation | undefined,
    readonly resolve: (value: never) => void,
    readonly reject: (error: unknown) => void,
  ) {}
}

/** Where batches go. */
export interface Destination {
  readonly router: Router;
  readonly timeoutMs: number;
  readonly cluster: boolean;
  readonly endpoint: { isOneServer: boolean };
}

interface Redirection {
  readonly address: string;
  /** The slot is on its way there, so the script must say that it was sent. */
  readonly asks: boolean;
  readonly count: number;
}

/** Calls that travel in one script, and how they are sent again when that cannot be helped. */
export class Batch implements Receiver {
  readonly calls: ScriptCall[] = [];
  weight = 0;
  /** Where it was last sent. */
  private primary: Primary | undefined;
  private redirection: Redirection | undefined;
  private deadline: number | undefined;
  private mayBeRepeat = false;
  private unconfirmedSends = 0;

  constructor(
    private readonly to: Destination,
    readonly script: Script,
    readonly slot: number,
  ) {}

  onReply(replies: unknown, mayBeRepeat: boolean, socket: Socket): void {
    this.mayBeRepeat ||= mayBeRepeat;
    const isClear = this.primary!.confirmer.isClear(socket);
    const held = isClear ? undefined : new Map<ScriptCall, unknown>();
    this.calls.forEach((call, position) => {
      const reply = this.calls.length === 1 ? replies : (replies as unknown[])[position];
      // An operation that failed halfway may have written already.
      if (Array.isArray(reply) && reply[0] === FAILED) this.refuse([call], String(reply[1]), true);
      else if (held && call.confirmation?.appliesTo(reply)) held.set(call, reply);
      else this.deliver(call, reply);
    });
    if (held?.size) for (const isGrant of [false, true]) this.hold(held, isGrant, socket);
    // For the same reason that `ScriptCall` is a class.
    this.calls.length = 0;
  }

  onErrorReply(text: string, mayBeRepeat: boolean): void {
    this.mayBeRepeat ||= mayBeRepeat;
    if (text.startsWith('NOSCRIPT')) return this.send(true);
    if (this.to.cluster && this.follow(text)) return;
    const isCrossSlot = text.includes('CROSSSLOT');
    if (isCrossSlot) this.to.endpoint.isOneServer = false;
    const mayWorkApart = this.calls.length > 1 && (isCrossSlot || isDenied(text));
    if (!mayWorkApart) return this.refuse(this.calls, text, false);
    // Redis refuses a whole script for one key that is forbidden, or in another slot.
    for (const call of this.calls) this.part([call], false).send(false);
  }

  onFailure(error: Error): void {
    this.to.router.refresh();
    this.fail(this.calls, error);
  }

  private send(withSource: boolean): void {
    sendAll([this], () => withSource);
  }

  /** Nothing if it has nowhere to go for now. It is then retried, or has failed. */
  route(): Primary | undefined {
    this.deadline ??= realClock.now() + this.to.timeoutMs;
    this.primary = this.to.router.primaryFor(this.slot, this.redirection?.address);
    if (!this.primary) this.refuse(this.calls, 'CLUSTERDOWN no primary is known for it', false);
    return this.primary;
  }

  write(link: Link, withSource: boolean): void {
    const timeLeft = Math.max(Math.ceil(this.deadline! - realClock.now()), 1);
    if (this.redirection?.asks) link.send('asking', [], timeLeft, UNHEARD);
    link.send(withSource ? 'eval' : 'evalsha', this.argsOf(withSource), timeLeft, this);
  }

  private argsOf(withSource: boolean): string[] {
    const { lua, sha } = this.script.source(this.to.cluster);
    const args: string[] = [withSource ? lua : sha, ''];
    const values: string[] = [];
    for (const call of this.calls) {
      for (const key of call.keys) args.push(key);
      values.push(call.operation.code);
      for (const value of call.args) values.push(value);
    }
    args[1] = String(args.length - 2);
    if (this.calls.length === 1) args.push(...values);
    // One argument for all: each has a cost of its own, in ioredis and in Redis.
    else args.push(SEVERAL, JSON.stringify(values));
    return args;
  }

  private deliver(call: ScriptCall, reply: unknown): void {
    call.resolve(call.decode(reply, this.mayBeRepeat) as never);
  }

  private hold(replies: ReadonlyMap<ScriptCall, unknown>, isGrant: boolean, socket: Socket): void {
    const calls = [...replies.keys()].filter((call) => call.confirmation!.isGrant === isGrant);
    if (calls.length === 0) return;
    const { confirmer, monitor } = this.primary!;
    // A replica refuses a write by itself, but it answers a read, with what may be out of date.
    if (monitor.sawReplicaOn(socket)) return this.refuse(calls, READ_ON_REPLICA, true);
    const timeLeft = this.deadline! - realClock.now();
    confirmer.hold({
      socket,
      isGrant,
      deliver: () => calls.forEach((call) => this.deliver(call, replies.get(call))),
      fail: (error) => this.fail(calls, error),
      sendAgain: () => {
        // New connections lead to a replica until its proxy has switched, so only the time counts.
        const isStillOnReplica = this.unconfirmedSends > 0 && monitor.sawReplicaOn(socket);
        if (!isStillOnReplica) return this.sendUnconfirmed(calls);
        // Redis had answered, so the time for which the reply was held is not counted.
        this.deadline = realClock.now() + timeLeft;
        this.refuse(calls, READ_ON_REPLICA, true);
      },
    });
  }

  /** Redis did answer, so the time for its next answer starts again. */
  private sendUnconfirmed(calls: readonly ScriptCall[]): void {
    const part = this.part(calls, true);
    part.deadline = undefined;
    if (++part.unconfirmedSends < MAX_UNCONFIRMED_SENDS) return part.send(false);
    const why = 'its connection to the primary kept changing';
    this.fail(calls, new UnconfirmedError(`The replicas did not confirm the write: ${why}`));
  }

  /** Sends it on to the node that a cluster's error names. Gives whether it did. */
  private follow(text: string): boolean {
    const [, word, address] = /^(MOVED|ASK) \d+ (\S+:\d+)/.exec(text) ?? [];
    const count = (this.redirection?.count ?? 0) + 1;
    if (!address || count > MAX_REDIRECTIONS) return false;
    if (word === 'MOVED') this.to.router.refresh();
    this.redirection = { address, asks: word === 'ASK', count };
    this.send(false);
    return true;
  }

  private refuse(calls: readonly ScriptCall[], text: string, mayHaveRun: boolean): void {
    const isWorthRetry = isTransient(text);
    if (isWorthRetry && realClock.now() + 2 * TRANSIENT_RETRY_MS < (this.deadline ?? 0)) {
      this.primary?.reroute(text);
      const retry = (): void => this.part(calls, mayHaveRun).send(false);
      connectionTimers.after(TRANSIENT_RETRY_MS, retry, true);
      return;
    }
    for (const call of calls) {
      const refusal = refusalOf(call.keys[0] ?? '', text);
      this.fail([call], isWorthRetry && !mayHaveRun ? new NoEffectError(refusal.message) : refusal);
    }
  }

  private fail(calls: readonly ScriptCall[], error: Error): void {
    // What became of this send says nothing of an earlier one.
    const isKnown = error instanceof NoEffectError || error instanceof UnconfirmedError;
    const failure = isKnown && this.mayBeRepeat ? new LockUnavailableError(error.message) : error;
    for (const call of calls) call.reject(failure);
  }

  private part(calls: readonly ScriptCall[], mayHaveRun: boolean): Batch {
    const part = new Batch(this.to, this.script, this.slot);
    part.calls.push(...calls);
    part.deadline = this.deadline;
    part.mayBeRepeat = this.mayBeRepeat || mayHaveRun;
    part.unconfirmedSends = this.unconfirmedSends;
    return part;
  }
}

/** Each primary gets its scripts in one write to the socket, with one WAIT behind them all. */
export function sendAll(batches: readonly Batch[], needsSource: (batch: Batch) => boolean): void {
  const links: Link[] = [];
  const toConfirm: Primary[] = [];
  for (const batch of batches) {
    const primary = batch.route();
    if (!primary) continue;
    const { link } = primary;
    const isConfirmed = batch.calls.some((call) => call.confirmation);
    if (isConfirmed && !toConfirm.includes(primary)) toConfirm.push(primary);
    // Corking has a cost, which a lone script need not pay.
    const isAlone = batches.length === 1 && !(isConfirmed && primary.confirmer.required > 0);
    if (!isAlone && !links.includes(link)) links.push(link.cork());
    batch.write(link, needsSource(batch));
  }
  for (const { confirmer } of toConfirm) confirmer.expect();
  for (const link of links) link.uncork();
}
