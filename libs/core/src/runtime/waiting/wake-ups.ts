import type { WaitMode } from '../../model/claim.js';
import type { QueuedCaller } from '../../model/store-queue.js';
import { jittered } from '../../model/support.js';

const MIN_POLL_MS = 8;
const MAX_POLL_MS = 128;

/** How one wait queue learns of releases: by a subscription, or by polling while it has none. */
export class WakeUps {
  /** A subscription that has been asked for counts as one, until the store says that it is down. */
  mode: Exclude<WaitMode, 'none'>;
  private subscription: { readonly key: string | undefined; readonly stop: () => void } | undefined;
  private polls = 0;

  constructor(
    private readonly alwaysPolls: boolean,
    private readonly wake: (afterMs: number) => void,
  ) {
    this.mode = alwaysPolls ? 'polling' : 'subscribed';
  }

  /** Subscribes for the queue's first waiter, unless the present subscription serves it. */
  open({ target, claim }: QueuedCaller): void {
    const key = target.channelKey?.(claim);
    if (this.alwaysPolls || (this.subscription && this.subscription.key === key)) return;
    this.close();
    this.mode = 'subscribed';
    const stop = target.listen(claim, {
      wake: this.wake,
      setSubscribed: (isSubscribed) => {
        if (this.subscription?.stop !== stop) return;
        this.mode = isSubscribed ? 'subscribed' : 'polling';
        this.wake(0);
      },
    });
    this.subscription = { key, stop };
  }

  close(): void {
    this.subscription?.stop();
    this.subscription = undefined;
  }

  /** How long to sleep, given the store's advice. Polls get further apart until `resetPolls`. */
  delay(retryInMs: number): number {
    if (this.mode === 'subscribed') return retryInMs;
    return Math.min(retryInMs, jittered(Math.min(MIN_POLL_MS * 2 ** this.polls++, MAX_POLL_MS)));
  }

  resetPolls(): void {
    this.polls = 0;
  }
}
