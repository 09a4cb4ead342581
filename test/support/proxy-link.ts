import { connect, type Socket } from 'node:net';
import { frameReader, type Frame } from './resp.js';

/** A connection is a subscriber from its first SUBSCRIBE on, that command included. */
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

/** One frame on its way. `command` is the request, or what a reply answers; a push has none. */
export interface Parcel {
  readonly link: Link;
  readonly direction: Direction;
  readonly frame: Frame;
  readonly command: Command | undefined;
  readonly arrivedAt: number;
}

/** Lets a parcel go now, keeps it for some milliseconds or until `flush`, or cuts its link. */
export type Verdict = 'pass' | 'hold' | 'cut' | { readonly waitMs: number };

const SUBSCRIPTION = /^[ps]?(un)?subscribe$/i;

/** One client's connection through the proxy. Frames keep their order in each direction. */
export class Link {
  role: Role = 'command';
  private readonly server: Socket;
  private readonly queues: Record<Direction, Parcel[]> = { requests: [], replies: [] };
  private readonly timers: Partial<Record<Direction, NodeJS.Timeout>> = {};
  private readonly ended = new Set<Direction>();
  private readonly unanswered: Command[] = [];

  constructor(
    readonly id: number,
    private readonly client: Socket,
    target: { host: string; port: number },
    private readonly judge: (parcel: Parcel) => Verdict,
    private readonly onClose: () => void,
  ) {
    this.server = connect({ ...target, noDelay: true });
    this.read(client, 'requests', (frame) => this.asCommand(frame));
    this.read(this.server, 'replies', (frame) => this.answeredBy(frame));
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
      passed.push(parcel.frame.bytes);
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

  /** Closes only the server's end, as Redis's keep-alive would in the end. */
  drop(): void {
    this.server.removeAllListeners('close').destroy();
    this.client.removeAllListeners('data').resume();
    this.client.once('close', () => this.cut());
    this.queues.replies = [];
  }

  private read(
    sender: Socket,
    direction: Direction,
    commandOf: (frame: Frame) => Command | undefined,
  ): void {
    const framesIn = frameReader();
    sender.on('error', () => {});
    sender.on('data', (chunk: Buffer) => {
      const arrivedAt = performance.now();
      for (const frame of framesIn(chunk)) {
        const command = commandOf(frame);
        this.queues[direction].push({ link: this, direction, frame, command, arrivedAt });
      }
      this.flush(direction);
    });
    // As on a real network, what was sent before the close still arrives, however late.
    sender.on('close', () => {
      this.ended.add(direction);
      this.flush(direction);
    });
  }

  private asCommand({ value }: Frame): Command {
    const [name = '', ...args] = [value].flat().map(String);
    if (SUBSCRIPTION.test(name)) this.role = 'subscriber';
    const command = { name: name.toUpperCase(), args, role: this.role, connection: this.id };
    // Redis confirms each channel of a subscription with a reply of its own.
    const replies = SUBSCRIPTION.test(name) ? Math.max(args.length, 1) : 1;
    for (let count = 0; count < replies; count++) this.unanswered.push(command);
    return command;
  }

  private answeredBy({ value }: Frame): Command | undefined {
    const kind = this.role === 'subscriber' && Array.isArray(value) ? String(value[0]) : '';
    const pushed =
      /^[ps]?message$/.test(kind) ||
      (SUBSCRIPTION.test(kind) && kind.toUpperCase() !== this.unanswered[0]?.name);
    return pushed ? undefined : this.unanswered.shift();
  }
}
