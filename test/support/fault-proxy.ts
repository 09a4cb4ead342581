import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import { stopAtEnd } from './cleanup.js';
import {
  Link,
  type Command,
  type Decoder,
  type Direction,
  type Parcel,
  type Role,
  type Verdict,
} from './proxy-link.js';

/** Which traffic a fault strikes. With no field, all of it. */
export interface Filter {
  readonly role?: Role;
  /** A pattern for the command's name in capitals, or a test. A reply goes by its command. */
  readonly command?: RegExp | ((command: Command) => boolean);
  /** Spares a reply that shows that its command did nothing. */
  readonly hadEffect?: true;
}

export interface Hold {
  /** Resolves once something is being held back. */
  readonly reached: Promise<void>;
  /** Ends the hold and delivers what it kept, in order. */
  release(): void;
}

/** A rule that cuts a link is spent. */
type Rule = (parcel: Parcel) => Verdict;

/** A TCP proxy in front of one server (no TLS) that strikes faults on demand. */
export abstract class FaultProxy {
  /** Matches the library's lock operations. */
  abstract readonly operations: Filter;
  readonly host = '127.0.0.1';
  port = 0;
  /** Every command passed on to the server, in order. Empty it to count from a known point. */
  readonly commands: Command[] = [];
  /** The connections that their clients have closed. */
  readonly abandoned = new Set<number>();
  /** Turn this off for a long run. */
  recording = true;
  readonly stop = stopAtEnd(async () => {
    this.cut();
    await new Promise((resolve) => this.listener.close(resolve));
  });

  private readonly links = new Set<Link>();
  private readonly rules = new Set<Rule>();
  private accepted = 0;
  private refusing = false;
  private readonly listener = createServer({ noDelay: true }, (client) => {
    if (this.refusing) return void client.on('error', () => {}).resetAndDestroy();
    const judge = (parcel: Parcel) => this.judge(parcel);
    const forget = () => void this.links.delete(link);
    const id = ++this.accepted;
    const link: Link = new Link(id, client, this.target, this.decoderFor(id), judge, forget);
    this.links.add(link);
    client.on('end', () => this.abandoned.add(link.id));
  });

  /** `target` may be changed; new connections then go there. */
  constructor(public target: { host: string; port: number }) {}

  async listen(): Promise<void> {
    // Not in the servers' range, where it could take the port of one that another test has killed.
    await once(this.listener.listen(0, this.host), 'listening');
    this.port = (this.listener.address() as AddressInfo).port;
  }

  /** How many recorded commands match. */
  count(filter: Filter = {}): number {
    return this.commands.filter((command) => matches(filter, command.role, { command })).length;
  }

  /** How many connections are open. */
  connections(role?: Role): number {
    return this.linksOf(role).length;
  }

  /**
   * Lets the server run the next matching command (by default an operation), drops its reply and cuts the
   * connection, so that the client sends it again. Resolves with the command when that happens.
   */
  dropNextReply(filter: Filter = this.operations): Promise<Command | undefined> {
    return new Promise((resolve) => {
      // To lose the reply to a command that did nothing would test nothing.
      this.addRule('replies', { ...filter, hadEffect: true }, ({ command }) => {
        resolve(command);
        return 'cut';
      });
    });
  }

  /** Keeps matching commands from the server, and with them all that follows on their connections. */
  holdRequests(filter: Filter = {}): Hold {
    return this.hold('requests', filter);
  }

  /** Lets the server run commands, but keeps back matching replies and all that follows them. */
  holdReplies(filter: Filter = {}): Hold {
    return this.hold('replies', filter);
  }

  /** Passes nothing in either direction, while connections stay open, until `resume`. */
  silence(filter: Filter = {}): void {
    this.holdRequests(filter);
    this.holdReplies(filter);
  }

  /** The open connections pass nothing ever again, and their clients are not told. */
  dropSilently(): void {
    for (const link of this.links) link.drop();
  }

  /** Adds `ms` to each direction, so twice that to a round trip, until `resume`. */
  delay(ms: number, filter: Filter = {}): void {
    for (const direction of ['requests', 'replies'] as const) {
      this.addRule(direction, filter, ({ arrivedAt }) => {
        const waitMs = arrivedAt + ms - performance.now();
        return waitMs > 0 ? { waitMs } : 'pass';
      });
    }
  }

  /** Closes the open connections, losing what was held back. Clients may reconnect. */
  cut({ role }: Pick<Filter, 'role'> = {}): void {
    for (const link of this.linksOf(role)) link.cut();
  }

  /** Passes nothing more on these connections, and does not close them, as a NAT does. */
  forget(connections: readonly number[]): void {
    this.rules.add(({ link }) => (connections.includes(link.id) ? 'hold' : 'pass'));
  }

  /** Cuts the open connections and resets new ones, until `resume`. */
  refuse(): void {
    this.refusing = true;
    this.cut();
  }

  /** Ends every fault and delivers what was held back. */
  resume(): void {
    this.refusing = false;
    this.rules.clear();
    this.flush();
  }

  protected abstract decoderFor(connection: number): Decoder;

  private hold(direction: Direction, filter: Filter): Hold {
    let release!: () => void;
    const reached = new Promise<void>((resolve) => {
      release = this.addRule(direction, filter, () => {
        resolve();
        return 'hold';
      });
    });
    return { reached, release };
  }

  private addRule(direction: Direction, filter: Filter, strike: Rule): () => void {
    const rule: Rule = (parcel) =>
      parcel.direction === direction && matches(filter, parcel.link.role, parcel)
        ? strike(parcel)
        : 'pass';
    this.rules.add(rule);
    return () => {
      this.rules.delete(rule);
      this.flush();
    };
  }

  private judge(parcel: Parcel): Verdict {
    for (const rule of this.rules) {
      const verdict = rule(parcel);
      if (verdict === 'cut') this.rules.delete(rule);
      if (verdict !== 'pass') return verdict;
    }
    const { direction, command } = parcel;
    if (this.recording && direction === 'requests' && command) this.commands.push(command);
    return 'pass';
  }

  private flush(): void {
    for (const link of this.links) {
      link.flush('requests');
      link.flush('replies');
    }
  }

  protected linksOf(role: Role | undefined): Link[] {
    return [...this.links].filter((link) => role === undefined || link.role === role);
  }
}

function matches(
  filter: Filter,
  role: Role,
  { command, hadNoEffect }: Pick<Parcel, 'command' | 'hadNoEffect'>,
): boolean {
  if (filter.hadEffect && hadNoEffect) return false;
  if (filter.role !== undefined && filter.role !== role) return false;
  if (filter.command === undefined) return true;
  if (command === undefined) return false;
  return filter.command instanceof RegExp
    ? filter.command.test(command.name)
    : filter.command(command);
}
