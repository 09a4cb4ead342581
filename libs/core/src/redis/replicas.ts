import type { Redis } from 'ioredis';
import { LockUnavailableError, LockUsageError } from '../model/errors.js';
import type { Settings } from '../model/settings.js';
import { closedError } from '../model/store.js';
import { realClock } from '../time/clock.js';
import { addressOf, primaryFor } from './connection.js';
import { isDemoted, isDenied, isUnsupported } from './errors.js';
import { Link, type Transport } from './link.js';
import type { SideConnections } from './side-connections.js';
import type { Receiver } from './watched-command.js';

const MAX_LINKS_PER_PRIMARY = 8;

/** Writes on one connection that one WAIT will cover. */
interface Round {
  readonly link: Link;
  readonly replies: { deliver(): void; readonly to: Receiver }[];
}

/**
 * A transport whose replies are held back until enough replicas have the writes.
 *
 * WAIT counts only the writes of its own connection and blocks it, so this keeps a few links to
 * each primary, apart from the main connection, and gives each round the least busy one.
 */
export class ReplicatedTransport implements Transport {
  /** A round waits for no other, so there is nothing to gain by holding one back. */
  readonly load = 0;
  private readonly links = new Map<string, Link[]>();
  private readonly rounds = new Map<string, Round>();
  private isClosed = false;

  constructor(
    private readonly main: Link,
    private readonly sides: SideConnections,
    private readonly wanted: NonNullable<Settings['replicas']>,
    private readonly commandTimeoutMs: number,
  ) {}

  send(name: string, args: string[], timeoutMs: number, slot: number, to: Receiver): void {
    if (this.isClosed) return to.onFailure(closedError());
    const primary = primaryFor(this.main.client, slot);
    if (!primary) return to.onErrorReply('CLUSTERDOWN no primary is known for the slot', false);
    const { link, replies } = this.roundFor(primary);
    link.send(name, args, timeoutMs, slot, {
      onReply: (reply) => replies.push({ to, deliver: () => to.onReply(reply, false) }),
      onErrorReply: (text) => to.onErrorReply(text, false),
      onFailure: (error) => to.onFailure(unconfirmed(error.message)),
    });
  }

  together(sendAll: () => void): void {
    sendAll();
  }

  reroute(text: string): void {
    this.main.reroute(text);
    if (isDemoted(text)) this.reset();
  }

  /**
   * Closes the links, because the primary may be another server now. Unconfirmed writes fail and
   * are not retried: a script that has already run may write nothing the second time, and WAIT on
   * the new connection would then succeed without the replicas having the first write.
   */
  reset(): void {
    this.closeLinks(new LockUnavailableError('the connection to the primary was interrupted'));
  }

  close(): void {
    this.isClosed = true;
    this.closeLinks(closedError());
  }

  private closeLinks(reason: Error): void {
    const links = [...this.links.values()].flat();
    this.links.clear();
    for (const link of links) link.close(reason);
  }

  private roundFor(primary: Redis): Round {
    const address = addressOf(primary);
    let round = this.rounds.get(address);
    if (!round) {
      const started: Round = (round = { link: this.linkTo(primary, address), replies: [] });
      this.rounds.set(address, started);
      realClock.nextTick(() => {
        this.rounds.delete(address);
        this.confirm(started);
      });
    }
    return round;
  }

  private linkTo(primary: Redis, address: string): Link {
    const links = (this.links.get(address) ?? []).filter((link) => link.client.status !== 'end');
    this.links.set(address, links);
    const leastBusy = links.toSorted((a, b) => a.load - b.load)[0];
    if (leastBusy?.load === 0 || links.length === MAX_LINKS_PER_PRIMARY) return leastBusy!;
    const link = new Link({ client: this.sides.open(primary, this.timeoutMs), isOurs: true });
    links.push(link);
    return link;
  }

  private confirm({ link, replies }: Round): void {
    const { count, timeoutMs } = this.wanted;
    const fail = (error: Error): void => replies.splice(0).forEach(({ to }) => to.onFailure(error));
    link.send('wait', [String(count), String(timeoutMs)], this.timeoutMs, 0, {
      onReply: (confirmed) => {
        if (Number(confirmed) >= count) return replies.forEach((reply) => reply.deliver());
        fail(unconfirmed(`${Number(confirmed)} of ${count} did within ${timeoutMs} ms`));
      },
      onErrorReply: (text) => {
        if (isDenied(text) || isUnsupported(text)) {
          fail(new LockUsageError(`The replicas option needs WAIT, which Redis refuses: ${text}`));
        } else {
          fail(unconfirmed(text));
          // A primary that has become a replica refuses WAIT.
          this.reset();
        }
      },
      onFailure: (error) => fail(unconfirmed(error.message)),
    });
  }

  private get timeoutMs(): number {
    return Math.min(this.commandTimeoutMs + this.wanted.timeoutMs, 2 ** 31 - 1);
  }
}

function unconfirmed(why: string): LockUnavailableError {
  return new LockUnavailableError(`The replicas did not confirm the write: ${why}`);
}
