import type { Redis } from 'ioredis';
import type { Listener } from '../../../model/store-queue.js';
import { ignore, jittered } from '../../../model/support.js';
import { connectionTimers, type Timer } from '../../../time/deadline-queue.js';
import { addressOf, nodeAt } from './connection.js';
import {
  addressOfSlot,
  type Client,
  isCluster,
  MOVED_EVENT,
  refreshSlots,
} from './driver/internals.js';
import { isDenied, isUnsupported, safeText } from './errors.js';
import type { SideConnections } from './side-connections.js';
import type { NoChannels } from './survey.js';

const RESUBSCRIBE_MS = 250;

/** Channels that are subscribed to together. No two different topics share a channel. */
export interface Topic {
  readonly channels: readonly [string, ...string[]];
  readonly slot: number;
  /** How soon a message asks for another try. At once if this is absent. */
  readonly delayOf?: (message: string) => number;
}

interface Subscription extends Topic {
  readonly listeners: Set<Listener>;
  subscriber?: Subscriber;
  needsRetry?: boolean;
  /** Unknown until the first attempt to subscribe has ended. */
  isSubscribed?: boolean;
}

interface Subscriber {
  readonly address: string;
  readonly redis: Redis;
}

/** Pub/sub for one Redis: a connection to each primary, and a subscription while someone listens. */
export class Channels {
  private readonly byChannel = new Map<string, Subscription>();
  private readonly subscribers = new Map<string, Subscriber>();
  private retry: Timer | undefined;
  private sharded: boolean;
  private isOff = false;

  constructor(
    private readonly client: Client,
    private readonly sides: SideConnections,
    private readonly timeoutMs: number,
    private readonly onRefused: (why: NoChannels) => void,
  ) {
    this.sharded = isCluster(client);
  }

  listen(topic: Topic, listener: Listener): () => void {
    const subscription = this.byChannel.get(topic.channels[0]) ?? this.open(topic);
    subscription.listeners.add(listener);
    const tell = (): void => listener.setSubscribed(subscription.isSubscribed === true);
    if (subscription.isSubscribed !== undefined) void Promise.resolve().then(tell);
    return () => {
      const { listeners } = subscription;
      if (listeners.delete(listener) && listeners.size === 0) this.unsubscribe(subscription);
    };
  }

  /** The main connection dropped or a slot moved, so a subscriber may be on a dead or wrong server. */
  review(): void {
    const { client } = this;
    if (!isCluster(client)) return this.dropAll();
    for (const { subscriber, slot } of this.byChannel.values()) {
      if (subscriber && addressOfSlot(client, slot) !== subscriber.address) this.drop(subscriber);
    }
  }

  /** From now on every listener polls. */
  turnOff(): void {
    this.isOff = true;
    this.dropAll();
    connectionTimers.cancel(this.retry);
  }

  private open(topic: Topic): Subscription {
    const subscription: Subscription = { ...topic, listeners: new Set() };
    for (const channel of topic.channels) this.byChannel.set(channel, subscription);
    this.subscribe(subscription);
    return subscription;
  }

  private subscribe(subscription: Subscription): void {
    subscription.needsRetry = false;
    const primary = this.isOff ? undefined : this.primaryFor(subscription.slot);
    if (!primary) return this.retryLater(subscription);
    const subscriber = (subscription.subscriber = this.subscriberTo(primary));
    const { channels } = subscription;
    const { redis } = subscriber;
    const isCurrent = (): boolean => subscription.subscriber === subscriber;
    (this.sharded ? redis.ssubscribe(...channels) : redis.subscribe(...channels)).then(
      () => {
        if (isCurrent()) return this.tell(subscription, true);
        // Its listeners left while the connection was being made.
        if (!this.byChannel.has(channels[0])) this.leave(redis, channels);
      },
      (error: unknown) => isCurrent() && this.onRefusal(subscription, safeText(error)),
    );
  }

  private primaryFor(slot: number): Redis | undefined {
    const { client } = this;
    return isCluster(client) ? nodeAt(client, addressOfSlot(client, slot)) : client;
  }

  private onRefusal(subscription: Subscription, text: string): void {
    subscription.subscriber = undefined;
    if (/unknown command.*ssubscribe/i.test(text)) {
      // A cluster older than Redis 7.
      this.sharded = false;
      this.subscribe(subscription);
    } else if (isDenied(text) || isUnsupported(text)) {
      this.onRefused(isDenied(text) ? 'denied' : 'unsupported');
      this.tell(subscription, false);
    } else {
      this.sides.report(text);
      this.retryLater(subscription);
    }
  }

  private unsubscribe(subscription: Subscription): void {
    const { channels, subscriber } = subscription;
    for (const channel of channels) this.byChannel.delete(channel);
    subscription.subscriber = undefined;
    // While it connects, ioredis 5 lets later commands overtake those that it has queued.
    if (subscriber?.redis.status === 'ready') this.leave(subscriber.redis, channels);
  }

  private leave(redis: Redis, channels: readonly string[]): void {
    (this.sharded ? redis.sunsubscribe(...channels) : redis.unsubscribe(...channels)).catch(ignore);
  }

  private subscriberTo(primary: Redis): Subscriber {
    const address = addressOf(primary);
    const known = this.subscribers.get(address);
    if (known) return known;
    const subscriber = { address, redis: this.sides.open(primary, this.timeoutMs) };
    this.subscribers.set(address, subscriber);
    for (const event of ['message', 'smessage']) {
      subscriber.redis.on(event, (channel: string, text: string) => this.deliver(channel, text));
    }
    // When a slot moves Redis ends its subscriptions.
    for (const event of ['close', MOVED_EVENT, 'error']) {
      subscriber.redis.on(event, () => this.drop(subscriber));
    }
    return subscriber;
  }

  private deliver(channel: string, message: string): void {
    const subscription = this.byChannel.get(channel);
    const afterMs = subscription?.delayOf?.(message) ?? 0;
    for (const listener of subscription?.listeners ?? []) listener.wake(afterMs);
  }

  private dropAll(): void {
    for (const subscriber of this.subscribers.values()) this.drop(subscriber);
  }

  private drop(subscriber: Subscriber): void {
    if (this.subscribers.get(subscriber.address) !== subscriber) return;
    this.subscribers.delete(subscriber.address);
    subscriber.redis.disconnect();
    for (const subscription of new Set(this.byChannel.values())) {
      if (subscription.subscriber === subscriber) this.retryLater(subscription);
    }
  }

  /** Its listeners poll until it is subscribed again. */
  private retryLater(subscription: Subscription): void {
    subscription.subscriber = undefined;
    if (!this.isOff) {
      subscription.needsRetry = true;
      this.retry ??= connectionTimers.after(jittered(RESUBSCRIBE_MS), () => this.resubscribe());
    }
    this.tell(subscription, false);
  }

  private resubscribe(): void {
    this.retry = undefined;
    const toRetry = [...new Set(this.byChannel.values())].filter((it) => it.needsRetry);
    if (toRetry.length > 0 && isCluster(this.client)) refreshSlots(this.client);
    for (const subscription of toRetry) this.subscribe(subscription);
  }

  private tell(subscription: Subscription, isSubscribed: boolean): void {
    if (subscription.isSubscribed === isSubscribed) return;
    subscription.isSubscribed = isSubscribed;
    for (const listener of subscription.listeners) listener.setSubscribed(isSubscribed);
  }
}
