import { connect, type Socket } from 'node:net';

/** A connection is a subscriber from its first SUBSCRIBE or LISTEN on, that command included. */
export type Role = 'command' | 'subscriber';
export type Direction = 'requests' | 'replies';

export interface Command {
  /** In capitals, such as `EVALSHA`. */
  readonly name: string;
  readonly args: readonly string[];
  readonly role: Role;
  /** Counts the proxy's connections from 1. */
  readonly connection: number;
}

/** A whole request or reply. `command` is the request, or what a reply answers; a push has none. */
export interface Message {
  readonly bytes: Buffer;
  readonly command: Command | undefined;
  /** Whether it is a reply that shows that its command did nothing. */
  readonly hadNoEffect?: boolean;
}

/** Takes one connection's chunks in order, and gives the messages that each completes. */
export interface Decoder extends Record<Direction, (chunk: Buffer) => Message[]> {
  readonly role: Role;
}

/** One message on its way. */
export interface Parcel extends Message {
  readonly link: Link;
  readonly direction: Direction;
  readonly arrivedAt: number;
}

/** Lets a parcel go now, keeps it for some milliseconds or until `flush`, or cuts its link. */
export type Verdict = 'pass' | 'hold' | 'cut' | { readonly waitMs: number };

/** One client's connection through the proxy. Messages keep their order in each direction. */
export class Link {
  private readonly server: Socket;
  private readonly queues: Record<Direction, Parcel[]> = { requests: [], replies: [] };
  private readonly timers: Partial<Record<Direction, NodeJS.Timeout>> = {};
  private readonly ended = new Set<Direction>();

  constructor(
    readonly id: number,
    private readonly client: Socket,
    target: { host: string; port: number },
    private readonly decoder: Decoder,
    private readonly judge: (parcel: Parcel) => Verdict,
    private readonly onClose: () => void,
  ) {
    this.server = connect({ ...target, noDelay: true });
    this.read(client, 'requests');
    this.read(this.server, 'replies');
  }

  get role(): Role {
    return this.decoder.role;
  }

  /** Passes on whatever may now pass. */
  flush(direction: Direction): void {
    clearTimeout(this.timers[direction]);
    const queue = this.queues[direction];
    const passed: Buffer[] = [];
    let verdict: Verdict = 'pass';
    for (const parcel of queue) {
      verdict = this.judge(parcel);
      if (verdict !== 'pass') break;
      passed.push(parcel.bytes);
    }
    queue.splice(0, passed.length);
    const receiver = direction === 'requests' ? this.server : this.client;
    if (passed.length > 0) receiver.write(Buffer.concat(passed));

    if (typeof verdict === 'object') {
      this.timers[direction] = setTimeout(() => this.flush(direction), verdict.waitMs);
    } else if (verdict === 'cut') {
      this.cut();
    } else if (queue.length === 0 && this.ended.has(direction)) {
      receiver.end();
      if (this.ended.size === 2) this.cut();
    }
  }

  /** Closes both ends; what was held back is lost. */
  cut(): void {
    for (const direction of ['requests', 'replies'] as const) {
      clearTimeout(this.timers[direction]);
      this.queues[direction] = [];
    }
    this.client.destroy();
    this.server.destroy();
    this.onClose();
  }

  /** Sends the client something that it did not ask for. */
  push(frame: string): void {
    this.client.write(frame);
  }

  /** Closes only the server's end, as its keep-alive would in the end. */
  drop(): void {
    this.server.removeAllListeners('close').destroy();
    this.client.removeAllListeners('data').resume();
    this.client.once('close', () => this.cut());
    this.queues.replies = [];
  }

  private read(sender: Socket, direction: Direction): void {
    sender.on('error', () => {});
    sender.on('data', (chunk: Buffer) => {
      const arrivedAt = performance.now();
      for (const message of this.decoder[direction](chunk)) {
        this.queues[direction].push({ ...message, link: this, direction, arrivedAt });
      }
      this.flush(direction);
    });
    // As on a real network, what was sent before the close still arrives, however late.
    sender.on('close', () => {
      this.ended.add(direction);
      this.flush(direction);
    });
  }
}
