// Just enough of PostgreSQL's protocol (version 3, no TLS) for the proxy to tell statements apart.
import type { Command, Decoder, Message, Role } from './proxy-link.js';

/**
 * Pairs the replies on one connection with their statements. A command's name is the first word of
 * its SQL, and its arguments are the SQL and then the parameters. The handshake has no commands.
 */
export class PostgresDecoder implements Decoder {
  role: Role = 'command';
  private readonly rest: Record<'requests' | 'replies', Buffer> = {
    requests: Buffer.alloc(0),
    replies: Buffer.alloc(0),
  };
  private hasStarted = false;
  /** The SQL of each prepared statement. The unnamed one is under ''. */
  private readonly statements = new Map<string, string>();
  private readonly unanswered: Command[] = [];
  private request: Buffer[] = [];
  private args: string[] = [''];
  private reply: Buffer[] = [];

  constructor(private readonly connection: number) {}

  requests(chunk: Buffer): Message[] {
    return this.split('requests', chunk).flatMap((bytes) => {
      const [type, body] = [typeOf(bytes), new Body(bytes)];
      if (type === 'Q') this.args = [body.text()];
      if (type === 'P') this.statements.set(body.text(), body.text());
      if (type === 'B') this.args = this.bound(body);
      this.request.push(bytes);
      // Parse, Bind, Describe and Execute belong to the Sync that follows them.
      if ('PBDE'.includes(type)) return [];
      const command = type === 'Q' || type === 'S' ? this.nextCommand() : undefined;
      return { bytes: Buffer.concat(this.request.splice(0)), command };
    });
  }

  replies(chunk: Buffer): Message[] {
    return this.split('replies', chunk).flatMap((bytes) => {
      if (this.unanswered.length === 0) return { bytes, command: undefined };
      this.reply.push(bytes);
      // No ReadyForQuery follows a fatal error.
      const isFatal = typeOf(bytes) === 'E' && bytes.includes('FATAL\0');
      if (typeOf(bytes) !== 'Z' && !isFatal) return [];
      const parts = this.reply.splice(0);
      const command = this.unanswered.shift();
      return { bytes: Buffer.concat(parts), command, hadNoEffect: parts.some(showsNoEffect) };
    });
  }

  private bound(body: Body): string[] {
    const [_portal, statement] = [body.text(), body.text()];
    body.take(2 * body.take(2).readInt16BE());
    const parameters = Array.from({ length: body.take(2).readInt16BE() }, () => {
      const length = body.take(4).readInt32BE();
      return length < 0 ? 'NULL' : body.take(length).toString();
    });
    return [this.statements.get(statement) ?? '', ...parameters];
  }

  private nextCommand(): Command {
    const { args, connection } = this;
    const name = /\w+/.exec(args[0]!)?.[0].toUpperCase() ?? '';
    if (name === 'LISTEN') this.role = 'subscriber';
    const command = { name, args, role: this.role, connection };
    this.unanswered.push(command);
    return command;
  }

  /** A message is a type, a length that counts itself, and a body. The client's first has no type. */
  private split(direction: 'requests' | 'replies', chunk: Buffer): Buffer[] {
    let rest = Buffer.concat([this.rest[direction], chunk]);
    const messages: Buffer[] = [];
    for (;;) {
      const start = this.hasStarted ? 1 : 0;
      const end = rest.length < start + 4 ? Infinity : start + rest.readInt32BE(start);
      if (rest.length < end) break;
      messages.push(rest.subarray(0, end));
      rest = rest.subarray(end);
      this.hasStarted = true;
    }
    this.rest[direction] = rest;
    return messages;
  }
}

function typeOf(message: Buffer): string {
  return String.fromCharCode(message[0]!);
}

/** An error, or a statement that found no row. */
function showsNoEffect(message: Buffer): boolean {
  const type = typeOf(message);
  return type === 'E' || (type === 'C' && new Body(message).text().endsWith(' 0'));
}

/** Reads a message's fields in order. */
class Body {
  private at = 5;

  constructor(private readonly message: Buffer) {}

  take(length: number): Buffer {
    return this.message.subarray(this.at, (this.at += length));
  }

  text(): string {
    const length = this.message.indexOf(0, this.at) - this.at;
    return this.take(length + 1).toString('utf8', 0, length);
  }
}
