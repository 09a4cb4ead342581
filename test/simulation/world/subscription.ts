import type { Claim, Listener, Waitable } from '../../../libs/core/src/internal.js';
import { isNext } from '../../../libs/core/src/kinds/shared/fair-queue.js';
import type { Connection } from './connection.js';

/** A fair lock wakes only the first in its queue, on that waiter's own channel. */
export function hasOwnChannels({ rules }: Waitable): boolean {
  return rules.kind === 'fair';
}

/** One listener's messages. They are delayed, and are lost only when the subscription drops. */
export class Subscription {
  /** What belongs to an earlier connection is lost. */
  private generation = 0;
  private leaveServer: (() => void) | undefined;

  constructor(
    private readonly connection: Connection,
    private readonly target: Waitable,
    private readonly claim: Claim,
    private readonly listener: Listener,
  ) {
    this.subscribe();
  }

  stop(): void {
    this.generation++;
    this.leaveServer?.();
  }

  /** The client finds out a little later, and then subscribes again. */
  drop(): void {
    const { random } = this.connection.world;
    this.stop();
    this.deliver(random.between(0, 30), 'finds its subscription down', () => {
      this.deliver(random.between(1, 250), 'subscribes again', () => this.subscribe());
      this.listener.setSubscribed(false);
    });
  }

  private subscribe(): void {
    const { generation, listener, connection, target } = this;
    const { timeline, network, server } = connection.world;
    const arrivesAt = timeline.now + network.latency();
    connection.noteActivity(target.name, arrivesAt);
    timeline.at(arrivesAt, () => {
      if (generation !== this.generation) return;
      this.leaveServer = target.listen(this.claim, {
        wake: (ms) => {
          if (hasOwnChannels(target) && !isNext(server.record(target.name), this.claim.owner))
            return;
          this.deliver(network.latency(), 'is woken', () => listener.wake(ms));
        },
        setSubscribed: (isSubscribed) =>
          this.deliver(network.latency(), 'is subscribed', () => {
            listener.setSubscribed(isSubscribed);
          }),
      });
    });
  }

  private deliver(delay: number, what: string, receive: () => void): void {
    const { generation, connection, target } = this;
    const { timeline, report } = connection.world;
    connection.noteActivity(target.name, timeline.now + delay);
    connection.process.at(timeline.now + delay, () => {
      if (generation !== this.generation) return;
      report.log?.(connection.process.name, `  ${what} (${target.name})`);
      connection.behindWaiters.delete(target.rules.queueKey?.(target.id, this.claim) ?? target.id);
      receive();
    });
  }
}
