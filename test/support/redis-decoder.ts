import type { Command, Decoder, Message, Role } from './proxy-link.js';
import { type Frame, frameReader } from './resp.js';

const SUBSCRIPTION = /^[ps]?(un)?subscribe$/i;

/** Pairs the replies on one connection to Redis with their commands. */
export class RedisDecoder implements Decoder {
  role: Role = 'command';
  private readonly frames = { requests: frameReader(), replies: frameReader() };
  private readonly unanswered: Command[] = [];

  constructor(private readonly connection: number) {}

  requests(chunk: Buffer): Message[] {
    return this.frames
      .requests(chunk)
      .map((frame) => ({ bytes: frame.bytes, command: this.asCommand(frame) }));
  }

  replies(chunk: Buffer): Message[] {
    return this.frames.replies(chunk).map((frame) => ({
      bytes: frame.bytes,
      command: this.answeredBy(frame),
      hadNoEffect: typeof frame.value === 'string' && frame.value.startsWith('NOSCRIPT'),
    }));
  }

  private asCommand({ value }: Frame): Command {
    const [name = '', ...args] = [value].flat().map(String);
    if (SUBSCRIPTION.test(name)) this.role = 'subscriber';
    const command = {
      name: name.toUpperCase(),
      args,
      role: this.role,
      connection: this.connection,
    };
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
