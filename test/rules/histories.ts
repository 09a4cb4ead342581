// Each function makes one random move. Most moves ignore what the runtime would do, so that stale,
// repeated and late requests are compared too.
import { type Claim, clientOf, type Primitives } from '../../libs/core/src/internal.js';
import { WAITER_LIFE_MS } from '../../libs/core/src/kinds/shared/timing.js';
import { CLIENTS, type Trial } from './trial.js';

type Kind = keyof Primitives;
export type Move = () => Promise<unknown>;

const MODES = ['none', 'subscribed', 'subscribed', 'polling'] as const;
const ALONE = { waitedMs: 0, count: 1, nextWaitedMs: undefined, previousOwner: undefined };

function passTime(trial: Trial): Promise<void> {
  const { random } = trial;
  return trial.pass(
    random.pick([1, 250, random.integer(1, 300), random.integer(1, 1500), random.integer(1, 6000)]),
  );
}

/** Claims of some kinds on one name. Those that were granted are the likeliest to be used again. */
class Claims {
  private readonly known: { kind: Kind; claim: Claim }[] = [];
  private readonly granted: { kind: Kind; claim: Claim }[] = [];

  constructor(
    private readonly trial: Trial,
    private readonly kinds: readonly Kind[],
    private readonly details: () => Partial<Claim> = () => ({}),
  ) {}

  fresh(client?: string) {
    const made = {
      kind: this.trial.random.pick(this.kinds),
      claim: this.trial.claim(client, this.details()),
    };
    this.known.push(made);
    return made;
  }

  /** For an attempt: a new claim, or one of the latest. */
  next() {
    const { random } = this.trial;
    return this.known.length > 0 && random.chance(0.5)
      ? random.pick(this.known.slice(-4))
      : this.fresh();
  }

  held() {
    const { random } = this.trial;
    return this.granted.length > 0 && random.chance(0.9)
      ? random.pick(this.granted.slice(-random.integer(1, 3)))
      : this.next();
  }

  onAnswer(made: { kind: Kind; claim: Claim }, isGranted: boolean): void {
    if (isGranted) this.granted.push(made);
  }
}

/** What a holder of any leased kind may do. */
function leaseMoves(
  trial: Trial,
  claims: Claims,
  handoffs: readonly string[],
  canTransfer: boolean,
): Move[] {
  const { random } = trial;
  async function release() {
    const { kind, claim } = claims.held();
    const delayMs = random.chance(0.15) ? random.integer(1, 700) : 0;
    return trial.call(kind, 'release', claim, delayMs ? 'none' : random.pick(handoffs), delayMs);
  }
  async function renew() {
    const { kind, claim } = claims.held();
    return trial.call(kind, 'renew', claim, random.pick([0, 300, 5000]), random.integer(1, 3));
  }
  async function transfer() {
    const { kind, claim } = claims.held();
    const client = random.chance(0.5) ? 'T/0@ticket' : undefined;
    const to = trial.claim(client, { permits: claim.permits, isAdoption: !client });
    claims.onAnswer({ kind, claim: to }, await trial.call(kind, 'transfer', claim, to));
    if (random.chance(0.2)) await trial.call(kind, 'transfer', claim, to);
  }
  return [release, release, release, renew, ...(canTransfer ? [transfer] : [])];
}

function adminMoves(trial: Trial, kinds: readonly Kind[]): Move[] {
  const { random } = trial;
  const inspect = () => trial.call(random.pick(kinds), 'inspect');
  return [inspect, async () => random.chance(0.3) && trial.call(random.pick(kinds), 'forceUnlock')];
}

export function exclusive(trial: Trial): Move[] {
  const { random } = trial;
  const kinds = ['reentrant', 'reentrant', 'fenced'] as const;
  const claims = new Claims(trial, kinds);
  async function attempt() {
    const made = claims.next();
    const answer = await trial.call(made.kind, 'attempt', made.claim, random.pick(MODES), ALONE);
    claims.onAnswer(made, answer.granted);
  }
  async function confirm() {
    const { kind, claim } = claims.held();
    if (kind === 'reentrant') await trial.call(kind, 'confirm', { ...claim, label: 'next' });
  }
  return [
    ...Array(6).fill(attempt),
    ...leaseMoves(trial, claims, ['none', 'local', 'again', 'subscribed', 'polling'], true),
    ...adminMoves(trial, kinds),
    confirm,
    () => trial.call('reentrant', 'withdraw', claims.next().claim),
    () => trial.call('fenced', 'lastToken'),
    () => passTime(trial),
  ];
}

export function readWrite(trial: Trial): Move[] {
  const { random } = trial;
  const kinds = ['read', 'read', 'write'] as const;
  const claims = new Claims(trial, kinds);
  async function attempt() {
    const made = claims.next();
    const parent = claims.held();
    const isNested = made.kind === 'read' && parent.kind === 'write' && random.chance(0.3);
    const claim = isNested ? { ...made.claim, parentOwner: parent.claim.owner } : made.claim;
    const backlog = { ...ALONE, waitedMs: trial.time - claim.askedAt };
    claims.onAnswer(
      made,
      (await trial.call(made.kind, 'attempt', claim, random.pick(MODES), backlog)).granted,
    );
  }
  return [
    ...Array(6).fill(attempt),
    ...leaseMoves(trial, claims, ['none', 'again'], false),
    ...adminMoves(trial, kinds),
    () => trial.call(random.pick(kinds), 'withdraw', claims.next().claim),
    () => passTime(trial),
    () => trial.pass(random.integer(1, 20)),
  ];
}

export function limiter(trial: Trial): Move[] {
  const { random } = trial;
  const claims = new Claims(trial, ['limiter']);
  const usualLimit = random.integer(1, 3);
  const limit = () => (random.chance(0.7) ? usualLimit : random.integer(1, 5));
  async function attempt() {
    const made = claims.next();
    // No two processes have the same time of arrival, since either may then go first.
    const ago = (ms: number) =>
      ms - ((ms - trial.time - CLIENTS.indexOf(clientOf(made.claim.owner))) % 3);
    const waitedMs = ago(trial.time - made.claim.askedAt);
    const count = random.integer(1, 3);
    const nextWaitedMs =
      count > 1 ? ago(random.integer(0, trial.time - made.claim.askedAt)) : undefined;
    const previousOwner = random.chance(0.1) ? claims.held().claim.owner : undefined;
    const backlog = { waitedMs, count, nextWaitedMs, previousOwner };
    const answer = await trial.call(
      ['limiter', limit()],
      'attempt',
      made.claim,
      random.pick(MODES),
      backlog,
    );
    claims.onAnswer(made, answer.granted);
  }
  return [
    ...Array(7).fill(attempt),
    ...leaseMoves(trial, claims, ['none', 'local'], true),
    ...adminMoves(trial, ['limiter']),
    () => trial.call(['limiter', limit()], 'confirm', { ...claims.held().claim, label: 'next' }),
    () => trial.call('limiter', 'withdraw', claims.next().claim),
    () => passTime(trial),
  ];
}

function countMoves(trial: Trial, kind: Kind): Move[] {
  const { random } = trial;
  const change = (method: string, ...args: unknown[]) =>
    trial.call(kind, method, ...args, trial.claim().owner);
  const sometimes = (move: Move) => async () => random.chance(0.2) && move();
  return [
    () => change('trySet', random.integer(0, 4)),
    () => trial.call(kind, 'count'),
    sometimes(() => change('delete')),
    ...(kind === 'latch'
      ? [() => change('countDown'), () => change('countDown')]
      : [
          () => change('add', random.pick([1, 1, 2, -1])),
          sometimes(() => change('expire', random.pick([Infinity, random.integer(1, 9000)]))),
          () => trial.call(kind, 'timeToLive'),
        ]),
    ...(/emaphore/.test(kind) ? [sometimes(() => change('drain'))] : []),
    ...(/ermit/.test(kind)
      ? [
          () => trial.call(kind, random.pick(['acquired', 'total'])),
          sometimes(() => change('setTotal', random.integer(0, 4))),
        ]
      : []),
  ];
}

export function counter(kind: 'semaphore' | 'permit' | 'latch') {
  return (trial: Trial): Move[] => {
    const { random } = trial;
    const details = () => ({
      permits: random.integer(1, 2),
      ...(kind !== 'permit' && { leaseMs: Infinity }),
    });
    const claims = new Claims(trial, [kind], details);
    const finished = new Set<Claim>();
    async function attempt() {
      const next = claims.next();
      // A claim on plain permits is not sent again once it has had its grant or its release.
      const made = finished.has(next.claim) ? claims.fresh() : next;
      const { granted } = await trial.call(kind, 'attempt', made.claim, random.pick(MODES));
      claims.onAnswer(made, granted);
      if (granted && kind === 'semaphore') finished.add(made.claim);
    }
    const undone = new Set<Claim>();
    async function undo() {
      const { claim } = claims.held();
      if (!undone.has(claim)) await trial.call(kind, 'release', claim);
      undone.add(claim);
      finished.add(claim);
    }
    return [
      ...Array(5).fill(attempt),
      ...countMoves(trial, kind),
      ...(kind === 'permit' ? leaseMoves(trial, claims, ['none'], true) : [undo]),
      async () => kind === 'latch' || trial.call(kind, 'withdraw', claims.next().claim),
      () => passTime(trial),
    ];
  };
}

/**
 * A fair queue relies on each process to attempt for its earliest waiter, and to do so once a second.
 * So here the processes keep to that, until one dies.
 */
export function fair(kind: 'fair' | 'fairSemaphore' | 'fairPermit') {
  return (trial: Trial): Move[] => {
    const { random } = trial;
    const details = () => ({
      ...(kind !== 'fair' && { permits: random.integer(1, 2) }),
      ...(kind === 'fairSemaphore' && { leaseMs: Infinity }),
    });
    const claims = new Claims(trial, [kind], details);
    const waiters = new Map(CLIENTS.map((client) => [client, [] as Claim[]]));
    const anyClient = () => random.pick([...waiters.keys()]);
    const anyQueue = () => waiters.get(anyClient())!;
    async function attemptFirst(queue: Claim[], mode: string) {
      const [claim] = queue;
      if (!claim) return;
      const { granted } = await trial.call(kind, 'attempt', claim, mode, ALONE);
      claims.onAnswer({ kind, claim }, granted);
      if (granted || mode === 'none') queue.shift();
    }
    async function join() {
      const client = anyClient();
      const queue = waiters.get(client)!;
      if (queue.push(claims.fresh(client).claim) === 1)
        return attemptFirst(queue, random.pick(MODES));
      await trial.call(kind, 'enqueue', queue.at(-1));
    }
    async function leave() {
      const queue = anyQueue();
      const [claim] = queue.splice(random.integer(0, Math.max(queue.length - 1, 0)), 1);
      if (claim) await trial.call(kind, 'withdraw', claim);
    }
    async function passWithHeartbeats(ms: number) {
      await trial.pass(ms);
      for (const queue of waiters.values()) await attemptFirst(queue, 'subscribed');
    }
    /** The others go on until its place has lapsed. */
    async function die() {
      if (random.chance(0.7)) return;
      const client = anyClient();
      const queue = waiters.get(client)!;
      // Its last word is a refusal, since Redis does not take a grant for a sign of life.
      for (let length = 0; length !== queue.length; await attemptFirst(queue, 'subscribed'))
        length = queue.length;
      for (const { owner } of queue) trial.dead.add(owner);
      waiters.delete(client);
      waiters.set(`${client}'`, []);
      for (let second = 0; second < 5; second++) await passWithHeartbeats(1000);
    }
    return [
      join,
      join,
      join,
      () => attemptFirst(anyQueue(), random.pick(MODES)),
      () => attemptFirst(anyQueue(), 'subscribed'),
      leave,
      die,
      () => passWithHeartbeats(random.integer(1, 1000)),
      ...(kind === 'fairSemaphore' ? [] : leaseMoves(trial, claims, ['none'], false)),
      ...(kind === 'fair' ? adminMoves(trial, [kind]) : countMoves(trial, kind)),
    ];
  };
}

export function job(trial: Trial): Move[] {
  const { random } = trial;
  const PERIOD_MS = 1000;
  const options = {
    overlap: random.pick(['skip', 'queue', 'allow']),
    attempts: random.integer(1, 3),
  };
  const schedule = () => random.pick(['old', 'old', 'old', 'new', undefined]);
  const calls: { claim: Claim; tick: number }[] = [];
  const dueTick = () => trial.time - (trial.time % PERIOD_MS);
  const recent = () => random.pick(calls.slice(-3));
  async function claimTick() {
    const tick = dueTick() + PERIOD_MS * random.pick([0, 0, 0, 0, -1, 1]);
    if (calls.length === 0 || random.chance(0.5)) calls.push({ claim: trial.claim(), tick });
    const call = recent();
    await trial.call('job', 'claimTick', call.claim, {
      ...options,
      step: random.pick(['reserve', 'reserve', 'start', 'start', 'start', 'drop']),
      tick: call.tick,
      formerOwners: random.chance(0.1) ? [recent().claim.owner] : [],
      staleAt: random.chance(0.3) ? call.tick + PERIOD_MS : undefined,
      schedule: schedule(),
      nextTick: call.tick + PERIOD_MS,
      date: trial.time,
    });
  }
  async function onRun(method: string, detail: unknown) {
    const call = calls.length > 0 && recent();
    if (call) await trial.call('job', method, call.claim, call.tick, detail);
  }
  function read() {
    const given = schedule();
    const registration = given && {
      schedule: given,
      nextTick: dueTick() + PERIOD_MS,
      isNew: random.chance(0.5),
    };
    return trial.call('job', 'read', registration);
  }
  return [
    ...Array(6).fill(claimTick),
    () => onRun('endRun', random.pick(['succeeded', 'failed', undefined])),
    () => onRun('endRun', 'succeeded'),
    () => onRun('renewRun', random.pick([0, 3000])),
    read,
    () => passTime(trial),
    () => passTime(trial),
  ];
}

/** Kinds that cannot share a name try to. */
export function mixedKinds(trial: Trial): Move[] {
  const { random } = trial;
  const kinds = ['reentrant', 'fenced', 'fair', 'read', 'write', 'limiter'] as const;
  const claims = new Claims(trial, kinds);
  async function attempt() {
    const made = claims.fresh();
    claims.onAnswer(
      made,
      (await trial.call(made.kind, 'attempt', made.claim, 'none', ALONE)).granted,
    );
  }
  return [
    attempt,
    attempt,
    attempt,
    ...leaseMoves(trial, claims, ['none'], false),
    ...adminMoves(trial, kinds),
    () => trial.call('semaphore', 'trySet', 1, trial.claim().owner),
    () => trial.call(random.pick(['semaphore', 'latch'] as const), 'delete', trial.claim().owner),
    () => trial.call('semaphore', 'delete', trial.claim().owner),
    () => passTime(trial),
  ];
}

export function recordedWaits(trial: Trial): Move[] {
  const { random } = trial;
  let count = 0;
  const ids = new Map(['A', 'B', 'C'].map((reporter) => [reporter, [] as string[]]));
  const [names, heardAt] = [new Map<string, string>(), new Map<string, number>()];
  function report() {
    const [letter, own] = random.pick([...ids]);
    // Redis may or may not still have the waits of a silent process, so that one never comes back.
    if (trial.time - (heardAt.get(letter) ?? 0) >= WAITER_LIFE_MS) {
      names.set(letter, `${letter}${++count}`);
      own.length = 0;
    }
    heardAt.set(letter, trial.time);
    const reporter = names.get(letter)!;
    const ended = own.splice(0, random.integer(0, 1));
    const added = Array.from({ length: random.integer(0, 2) }, () => {
      const details = { wants: [['lock:a', 'reentrant']], holds: [['lock:b', 'call']] } as const;
      return { id: `${reporter}.${++count}`, waitedMs: random.integer(0, 2000), details };
    });
    own.push(...added.map(({ id }) => id));
    const given = { reporter, added, ended, search: 'all' } as const;
    return trial.compare('exchangeWaits', [given], async (store) => {
      const { waits, ...rest } = await store.exchangeWaits(given);
      // Only the order counts, and not its numbers.
      const inOrder = waits.toSorted((a, b) => a.order - b.order);
      return { ...rest, waits: inOrder.map((it) => ({ ...it, order: undefined })) };
    });
  }
  return [report, report, report, () => passTime(trial)];
}

/** One name is used as a fair lock and as a reentrant lock, as in a deploy that changes its kind. */
export function fairBesideReentrant(trial: Trial): Move[] {
  const { random } = trial;
  const claims = new Claims(trial, ['reentrant']);
  async function attempt() {
    const made = claims.next();
    claims.onAnswer(
      made,
      (await trial.call('reentrant', 'attempt', made.claim, random.pick(MODES), ALONE)).granted,
    );
  }
  return [
    ...fair('fair')(trial),
    attempt,
    attempt,
    ...leaseMoves(trial, claims, ['none', 'subscribed'], false),
  ];
}
