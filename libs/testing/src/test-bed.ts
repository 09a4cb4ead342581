import type { LockInspection, LockStore } from '../../core/src/index.js';
import { clientOf, decodeValue, encodeParts, encodeValue } from '../../core/src/internal.js';
import { globalClock, keyOf, JOB_KEY_PREFIX, MemoryLockStore } from '../../core/src/internal.js';
import { NoEffectError, RecordStore, StoredRecords } from '../../core/src/internal.js';
import { explainingMisuse, withoutLapsed } from '../../core/src/internal.js';
import type { LockClient, LockPrimitive, LockRecord, OpenStore } from '../../core/src/internal.js';
import type { Outcome, Step, Store } from '../../core/src/internal.js';

/** An occupied name is tried this often, which keeps a fair waiter's place. */
const OCCUPIED_RETRY_MS = 1000;

const beds = new WeakMap<MemoryLockStore, TestBed>();

/** A memory store, with all that a test can do to it. Apps that share the store share this. */
export class TestBed {
  readonly clients = new Set<LockClient>();
  /** Names that look held by another process, each with the one client that may still take it. */
  readonly occupied = new Map<string, string | undefined>();
  /** The owners that have left, and whose locks `holdAtLeast` keeps. */
  readonly kept = new Set<string>();
  /** How far a test has moved the date of jobs on. */
  aheadMs = 0;
  private isDown = false;
  private readonly named = new Map<string, TestBed>();

  private constructor(readonly memory: MemoryLockStore) {}

  static of(memory: MemoryLockStore): TestBed {
    if (!beds.has(memory)) beds.set(memory, new TestBed(memory));
    return beds.get(memory)!;
  }

  /** A named connection is another store. Apps that share the default one share this one too. */
  ofConnection(name: string): TestBed {
    if (!this.named.has(name)) this.named.set(name, TestBed.of(new MemoryLockStore()));
    return this.named.get(name)!;
  }

  get epochMs(): number {
    return Math.floor(globalClock.epochMs()) + this.aheadMs;
  }

  readonly openStore: OpenStore = (settings, clock) => {
    // With no `open`, since a test needs no warning that its locks are in memory.
    const silent = Object.create(this.memory, { open: {} }) as LockStore;
    const records = new StoredRecords(silent, { ...settings, prefix: '' }, Infinity);
    records.apply = (step) => this.apply(step);
    const store = new RecordStore(records, { ...settings, fencing: 'counter' }, clock, true);
    const open: Store['open'] = (...row) => this.withTestHooks(store.open(...row));
    return Object.create(store, { open: { value: open } }) as Store;
  };

  setDown(isDown: boolean): void {
    this.isDown = isDown;
    this.memory.wake();
  }

  free(name: string): boolean {
    this.memory.wake(keyOf(name));
    return this.occupied.delete(name);
  }

  /** Changes a record at once, even while the store seems down. Gives what it was. */
  change(name: string, change: (record: LockRecord) => LockRecord): LockRecord {
    return this.runRule(name, (record) => [change(record), record, true]);
  }

  /** A step has its effect within the call, so that a test sees even one that it has not awaited. */
  private async apply<Request, Answer>({
    name,
    rule,
    request,
  }: Step<Request, Answer>): Promise<Answer> {
    if (this.isDown) throw new NoEffectError('Redis is down, because LockTester has taken it down');
    return this.runRule(name, (record, now) => rule(record, request, now));
  }

  private runRule<Answer>(
    name: string,
    rule: (record: LockRecord, now: number) => Outcome<Answer>,
  ): Answer {
    const key = keyOf(name);
    const { value, version, now: time } = this.memory.peek(key);
    const now = name.startsWith(JOB_KEY_PREFIX) ? this.epochMs : time;
    const before = withoutLapsed(decodeValue(key, value).record, now);
    const [record, answer, wakes = false] = explainingMisuse(name, () => rule(before, now));
    void this.memory.write(
      key,
      version,
      encodeValue(key, name, encodeParts(record), now),
      Infinity,
      wakes,
    );
    return answer;
  }

  private withTestHooks<Primitive extends object>(primitive: Primitive): Primitive {
    const lock = primitive as LockPrimitive;
    const { name, rules } = lock;
    if (rules.kind === 'job' || rules.kind === 'latch') return primitive;
    const overrides: Partial<LockPrimitive> = {
      attempt: async (claim, mode, backlog) => {
        if (!this.occupied.has(name) || this.occupied.get(name) === clientOf(claim.owner))
          return lock.attempt(claim, mode, backlog);
        await (lock.enqueue && mode !== 'none' ? lock.enqueue(claim) : lock.withdraw!(claim));
        return { granted: false, retryInMs: OCCUPIED_RETRY_MS };
      },
      release: (claim, handoff, delayMs) => {
        if (delayMs > 0) this.kept.add(claim.owner);
        return lock.release(claim, handoff, delayMs);
      },
      inspect: async () => {
        const seen = await lock.inspect();
        return this.occupied.has(name) && !seen.locked ? asOccupied(seen) : seen;
      },
      forceUnlock: async () => (await lock.forceUnlock()) || this.free(name),
    };
    return Object.assign(Object.create(primitive) as Primitive, overrides);
  }
}

function asOccupied(free: LockInspection): LockInspection {
  const kind = free.kind === 'read' || free.kind === 'multi' ? 'write' : free.kind;
  const holder = {
    name: free.name,
    owner: 'LockTester',
    kind,
    holdCount: 1,
    remainingLeaseMs: -1,
  } as const;
  return { ...free, kind, locked: true, remainingLeaseMs: -1, holders: [holder] };
}
