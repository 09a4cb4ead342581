import type { Cluster, Command, Redis } from 'ioredis';
import { ignore } from '../../../../model/support.js';
import { loadIoredis } from './load-ioredis.cjs';

export interface Receiver {
  /** `mayBeRepeat`: it was sent again after a connection dropped, so it may have run twice. */
  onReply(reply: unknown, mayBeRepeat: boolean, socket: Socket): void;
  /** Redis answered with an error on `socket`, or ioredis gave up in a way that a retry may mend. */
  onErrorReply(text: string, mayBeRepeat: boolean, socket?: Socket): void;
  /** No answer came. */
  onFailure(error: Error): void;
}

export interface Socket {
  readonly destroyed?: boolean;
}

/** Has the last word on whether a command may be written to a socket. */
export interface Gate {
  admits(command: WatchedCommand, socket: Socket): boolean;
}

const PING = '*1\r\n$4\r\nPING\r\n';
const UTF8 = { replyEncoding: 'utf8' } as const;

/**
 * A command that knows what ioredis does with it. Being made here, it also escapes the client's
 * `keyPrefix`, which would otherwise go before derived keys and break Redisson's layout.
 */
export interface WatchedCommand extends Command {
  readonly deadline: number;
  /** Where it was last written. */
  socket: Socket | undefined;
  mayBeRepeat: boolean;
  /** `withheld`: the gate stopped it, and a copy may be sent later. `abandoned`: we gave up. */
  state: 'live' | 'withheld' | 'abandoned';
  sendOn(
    client: Redis | Cluster,
    onReply: (reply: unknown) => void,
    onError: (error: Error) => void,
  ): void;
  /** Gives the receiver, at most once. */
  finish(): Receiver | undefined;
  copy(): WatchedCommand;
}

type Parts = [name: string, args: string[], deadline: number, receiver: Receiver, gate: Gate];

/** It extends a class of ioredis, so it is defined only once Redis is used. */
let Watched: (new (...parts: Parts) => WatchedCommand) | undefined;

export function watchCommand(...parts: Parts): WatchedCommand {
  return new (Watched ??= defineClass(loadIoredis().Command))(...parts);
}

export function isWatched(command: object): boolean {
  return Watched !== undefined && command instanceof Watched;
}

function defineClass(Base: typeof Command): NonNullable<typeof Watched> {
  class Class extends Base implements WatchedCommand {
    socket: Socket | undefined;
    mayBeRepeat = false;
    state: WatchedCommand['state'] = 'live';

    constructor(
      name: string,
      args: string[],
      readonly deadline: number,
      private receiver: Receiver | undefined,
      private readonly gate: Gate,
    ) {
      // ioredis would flatten and convert them, which takes a tenth of a busy client's time.
      super(name, [], UTF8);
      this.args = args;
    }

    sendOn(
      client: Redis | Cluster,
      onReply: (reply: unknown) => void,
      onError: (error: Error) => void,
    ): void {
      this.promise.then(onReply, onError);
      client.sendCommand(this);
    }

    finish(): Receiver | undefined {
      const { receiver } = this;
      // V8 keeps a set's former entries until a full collection, and with them all that they lead to.
      this.receiver = undefined;
      this.args = [];
      return receiver;
    }

    copy(): WatchedCommand {
      const { name, args, deadline, receiver, gate } = this;
      const copy = new Class(name, args as string[], deadline, receiver, gate);
      copy.socket = this.socket;
      copy.mayBeRepeat = this.mayBeRepeat;
      return copy;
    }

    override toWritable(socket: object): string | Buffer {
      if (this.state === 'live' && !this.gate.admits(this, socket)) this.state = 'withheld';
      // ioredis cannot take a command out of its queues, so one that must not run is made harmless.
      if (this.state !== 'live') return PING;
      this.mayBeRepeat ||= this.socket?.destroyed === true;
      this.socket = socket;
      return super.toWritable(socket);
    }
  }

  // The user's client may be ioredis 6, which calls these, while our `Command` is from ioredis 5.
  for (const method of ['setReplyContext', 'extendTimeout']) {
    if (!(method in Base.prototype)) Object.assign(Class.prototype, { [method]: ignore });
  }
  return Class;
}
