import { LockUnavailableError } from '../../../libs/core/src/index.js';
import { NoEffectError, RELEASED } from '../../../libs/core/src/internal.js';
import type { Claim, Listener, Primitive, Primitives } from '../../../libs/core/src/internal.js';
import type {
  WaitReport,
  RecordedWaits,
  Release,
  Store,
  Waitable,
} from '../../../libs/core/src/internal.js';
import { HEARTBEAT_MS } from '../../../libs/core/src/kinds/shared/timing.js';
import { HEAD_START_MS } from '../../../libs/core/src/stores/redis/kinds/shared/protocol.js';
import type { Clock, KindRules, LocalQueue, StoreQueue } from '../../../libs/core/src/internal.js';
import { Confirmations as PendingConfirmations } from '../../../libs/core/src/stores/shared/turns/confirmations.js';
import { openQueue } from '../../../libs/core/src/stores/shared/turns/turns.js';
import { Confirmations } from '../checks/confirmations.js';
import { Claims } from '../checks/leftovers.js';
import type { Process } from './process.js';
import { show } from './report.js';
import type { Command, ServerAttempt } from './server.js';
import { hasOwnChannels, Subscription } from './subscription.js';
import type { World } from './world.js';

/** The longest that a queue sleeps between attempts in an outage. */
const OUTAGE_RETRY_MS = 200;
/** The longest that a client waits before it sends a failed release again. */
const RELEASE_RETRY_MS = 500;
/** More than any run makes. */
const RECENT_RELEASES = 100;

/** One client's store: it carries every method of every primitive over the network. */
export class Connection implements Store {
  readonly subscriptions = new Set<Subscription>();
  readonly claims = new Claims();
  readonly confirmations = new Confirmations();
  /** By name: until when a command or a message about it is under way. */
  readonly activeUntil = new Map<string, number>();
  /** By queue key: until when the store has told it to sleep, with no lease to wait for. */
  readonly behindWaiters = new Map<string, { name: string; until: number }>();
  /** The owners whose release it has heard confirmed, each as `<owner> <name>`. */
  readonly released = new Set<string>();
  /** Tells the client that its commands reach a new primary. */
  announceFailover!: () => void;
  hasTimedOut = false;
  /** The claims of attempts that got no answer. */
  readonly unanswered = new Set<Claim>();
  /** Whether the store has run a command of its, and it has not heard what came of that. */
  hasLostReply = false;
  isClosed = false;
  /** Whether any of its calls has had an `outageTimeout`. */
  waitsThroughOutages = false;
  /** Until then, on the timeline, no command is answered. */
  private silentUntil = 0;
  /** When the latest command ran that later ones must stay behind. */
  private orderedAt = 0;

  private readonly turns;

  constructor(
    readonly world: World,
    readonly process: Process,
  ) {
    const clock: Clock = process;
    this.turns = { clock, confirmations: new PendingConfirmations(clock) };
  }

  /** It takes turns as Redis does. */
  openQueue(rules: KindRules, queue: LocalQueue): StoreQueue {
    return openQueue(rules, queue, this.turns);
  }

  open<Row extends keyof Primitives>(kind: Row, name: string, limit?: number): Primitives[Row] {
    return this.remote(this.world.server.store.open(kind, name, limit) as never);
  }

  atomicMultiLock(members: readonly Primitive[]) {
    const { server, random } = this.world;
    const kinds = members.map(({ rules }) => rules.kind);
    const isOneScript = kinds.every((it) => it === 'reentrant' || it === 'fenced');
    // On a cluster the members may be in different slots.
    if (!isOneScript || random.chance(0.3)) return undefined;
    const locks = members.map(({ name }, position) => server.store.open(kinds[position]!, name));
    return this.remote(server.atomicMultiLock(locks));
  }

  exchangeWaits(...args: [WaitReport]): Promise<RecordedWaits> {
    const { store } = this.world.server;
    const exchangeWaits = store.exchangeWaits.bind(store);
    const target = { name: 'waits', rules: { kind: 'store' }, exchangeWaits } as never;
    return this.send({ target, method: 'exchangeWaits', args }) as Promise<RecordedWaits>;
  }

  onLeasesInDoubt(listener: () => void): void {
    this.announceFailover = listener;
  }

  get maxLostReleases(): number {
    return RECENT_RELEASES;
  }

  async ping(): Promise<void> {}

  close(): void {
    this.isClosed = true;
  }

  goSilent(ms: number): void {
    this.silentUntil = this.world.timeline.now + ms;
    for (const subscription of this.subscriptions) subscription.drop();
  }

  noteActivity(name: string, until: number): void {
    this.activeUntil.set(name, Math.max(this.activeUntil.get(name) ?? 0, until));
  }

  private remote<Target extends object>(target: Target): Target {
    return new Proxy(target, {
      get: (_, method: string) => {
        if (method === 'channelKey')
          return hasOwnChannels(target as Waitable) ? ownerOf : undefined;
        const value: unknown = Reflect.get(target, method);
        if (typeof value !== 'function') return value;
        if (method === 'listen') return this.listen.bind(this, target as Waitable);
        return (...args: unknown[]) => this.send({ target: target as Waitable, method, args });
      },
    });
  }

  private listen(target: Waitable, claim: Claim, listener: Listener): () => void {
    const subscription = new Subscription(this, target, claim, listener);
    this.subscriptions.add(subscription);
    return () => {
      this.subscriptions.delete(subscription);
      subscription.stop();
    };
  }

  private send(command: Command): Promise<unknown> {
    const { process } = this;
    const { timeline, network, server, report } = this.world;
    this.claims.onSend(command);
    if (this.isClosed) return Promise.reject(new NoEffectError('The lock client is closed'));
    const delivery =
      timeline.now < this.silentUntil ? network.lose() : network.plan(this.orderedAt);
    const { fault, runsAt, settlesAt, outcome } = delivery;
    const sentAt = process.now();
    this.hasLostReply ||= runsAt.length > (outcome === 'answered' ? 1 : 0);
    if (keepsOrder(command) && outcome === 'answered') this.orderedAt = runsAt.at(-1)!;
    const text = report.log ? this.describe(command) : '';
    report.log?.(process.name, `  sends ${text}${fault ? ` [${fault}]` : ''}`);
    for (const name of command.target.name.split(',')) this.noteActivity(name, settlesAt);
    if (command.method === 'attempt' && command.target.enqueue && outcome === 'unknown') {
      // If it runs late, it takes the place of its client's first waiter until the next heartbeat.
      const lateAt = runsAt.find((it) => it > settlesAt);
      if (lateAt) this.noteActivity(command.target.name, lateAt + HEARTBEAT_MS);
    }

    // If it runs late and keeps the lock for this client, only its retry tells the client so.
    if (command.method === 'release' && command.args[1] !== 'none' && outcome === 'unknown')
      this.noteActivity(command.target.name, settlesAt + RELEASE_RETRY_MS);

    let answer: unknown;
    const run = () =>
      void server.execute(command).then((it) => {
        answer = it;
        report.log?.(
          'server',
          `  runs ${text}: ${command.method === 'exchangeWaits' ? 'done' : show(it)}`,
        );
      });
    for (const time of runsAt) timeline.at(time, run);

    return new Promise((resolve, reject) => {
      process.at(settlesAt, () => {
        report.log?.(process.name, `  ${outcome === 'answered' ? 'hears of' : 'gives up'} ${text}`);
        this.claims.onSettled(command, outcome, answer);
        this.confirmations.onSettled(command, delivery, sentAt, answer);
        if (outcome === 'answered') return resolve(this.decode(command, answer, runsAt.length > 1));
        this.hasTimedOut = true;
        if (command.method === 'attempt' && outcome === 'unknown')
          this.unanswered.add(command.args[0] as Claim);
        if (command.method === 'attempt' && this.waitsThroughOutages) {
          this.noteActivity(command.target.name, timeline.now + OUTAGE_RETRY_MS);
        }
        reject(new (outcome === 'unsent' ? NoEffectError : LockUnavailableError)('Timed out'));
      });
    });
  }

  /** Adds what a repeat changes, and the answers that Java or a RedLock's nodes bring about. */
  private decode({ target, method, args }: Command, answer: unknown, isRepeat: boolean): unknown {
    const { random, timeline } = this.world;
    const { kind } = target.rules;
    if (method === 'release') {
      if ((answer as Release).held) this.released.add(`${(args[0] as Claim).owner} ${target.name}`);
      if (isRepeat) return RELEASED;
      const standsBack = kind === 'reentrant' && (answer as Release).held && random.chance(0.1);
      return standsBack ? { held: true, retryInMs: HEAD_START_MS } : answer;
    }
    if (method === 'endRun' && isRepeat) return RELEASED;
    if (method === 'claimTick') return { ...(answer as object), mayRunAgain: isRepeat };
    if (method !== 'attempt') return answer;
    const attempt = { ...(answer as ServerAttempt), mayRunAgain: isRepeat };
    if (attempt.granted) return attempt;
    if (attempt.isBehindWaiters) {
      const key = target.rules.queueKey?.(target.id, args[0] as Claim) ?? target.id;
      this.behindWaiters.set(key, { name: target.name, until: timeline.now + attempt.retryInMs });
    }
    if (kind === 'reentrant' && random.chance(0.1)) return { ...attempt, isByOutsider: true };
    const isUndecided = kind === 'red' && random.chance(0.2);
    return isUndecided ? { ...attempt, retryInMs: random.between(1, 10), isUndecided } : attempt;
  }

  private describe({ target, method, args }: Command): string {
    if (method === 'exchangeWaits')
      return `${method}(${(args[0] as WaitReport).added.length} new waits)`;
    const withoutBacklog = method === 'attempt' ? args.slice(0, 2) : args;
    const shown = withoutBacklog.map((arg) =>
      show((arg as Partial<Claim> | undefined)?.owner ?? arg),
    );
    return `${target.rules.kind} ${target.name} ${method}(${shown.join(', ')})`;
  }
}

/** Nobody awaits these before the next command: the runtime counts on the store to keep their order. */
function keepsOrder({ target, method, args }: Command): boolean {
  return (
    method === 'enqueue' ||
    (method === 'release' && args[1] === 'local' && !!(target as Primitive).limit)
  );
}

function ownerOf({ owner }: Claim): string {
  return owner;
}
