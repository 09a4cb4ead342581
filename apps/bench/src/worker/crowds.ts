import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import type { Client, Hold, Work } from './client.js';
import { commandsSent, type Connection } from './connections.js';
import { bareCalls } from './bare-calls.js';
import { createGate } from './gate.js';

export interface Crowd {
  readonly name: string;
  readonly size: number;
}

export interface CrowdCost {
  readonly heapBytes: number;
  readonly cpuMicros: number;
  /** Calls that failed, or that ended without running their work. */
  readonly lost: number;
}

export interface Upkeep extends Crowd {
  /** The holds begin evenly over this time, so that their renewals fall due evenly too. */
  readonly arrivalMs: number;
  readonly windowMs: number;
}

export interface LastingCrowd extends Crowd {
  /** How long the holds are kept after the last of them is taken. */
  readonly windowMs: number;
}

/** How many calls start in one tick, when a crowd is too large to start at once. */
const WAVE = 10_000;

function liveHeap(): number {
  gc!();
  return process.memoryUsage().heapUsed;
}

function cpuMicros(): number {
  const { user, system } = process.cpuUsage();
  return user + system;
}

/** Open calls, counted and not kept, so that the benchmark adds little to the heap it measures. */
class Calls {
  failed = 0;
  private open = 0;
  private readonly ended = (): void => {
    this.open--;
  };
  private readonly broke = (): void => {
    this.failed++;
    this.open--;
  };

  constructor(private readonly client: Client) {}

  start(name: string, work: Work): void {
    this.open++;
    this.client.lock(name)(work).then(this.ended, this.broke);
  }

  async until(reached: () => boolean): Promise<void> {
    while (!reached()) await sleep(5);
  }

  allEnded(): Promise<void> {
    return this.until(() => this.open === 0);
  }
}

/** Calls that each take a lock of their own and stay inside it until `release`. */
class Holds extends Calls {
  readonly entered: (Hold | undefined)[] = [];
  private readonly leave = createGate();
  private readonly stay = (hold?: Hold): Promise<void> => {
    this.entered.push(hold);
    return this.leave.opened;
  };

  async take({ name, size }: Crowd, arrivalMs = 0): Promise<void> {
    const start = performance.now();
    for (let n = 0; n < size; n++) {
      while (arrivalMs > 0 && performance.now() < start + (arrivalMs * n) / size) await sleep(1);
      this.start(`${name}-${n}`, this.stay);
    }
    await this.until(() => this.entered.length + this.failed >= size);
  }

  release(): Promise<void> {
    this.leave.open();
    return this.allEnded();
  }
}

/** Weighs the heap between two steps, and leaves the forced collections out of their CPU time. */
async function weigh(gather: Work, disperse: Work): Promise<Omit<CrowdCost, 'lost'>> {
  const timed = async (step: Work): Promise<number> => {
    const before = cpuMicros();
    await step();
    return cpuMicros() - before;
  };
  const heapBefore = liveHeap();
  const gathering = await timed(gather);
  const heapBytes = liveHeap() - heapBefore;
  return { heapBytes, cpuMicros: gathering + (await timed(disperse)) };
}

/** Takes `size` locks at once, then releases them at once. */
export async function weighHolds(client: Client, crowd: Crowd): Promise<CrowdCost> {
  const holds = new Holds(client);
  const cost = await weigh(
    () => holds.take(crowd),
    () => holds.release(),
  );
  return { ...cost, lost: holds.failed };
}

/** Queues `size` callers behind one holder, then serves them all. Each raises a guarded counter. */
export async function weighWaiters(
  client: Client,
  { name, size }: Crowd,
): Promise<CrowdCost & { counter: number }> {
  const holder = new Holds(client);
  await holder.take({ name, size: 1 });
  const held = `${name}-0`;
  const waiters = new Calls(client);
  let counter = 0;
  const increment = async (): Promise<void> => {
    const seen = counter;
    await nextTurn();
    counter = seen + 1;
  };
  const cost = await weigh(
    async () => {
      for (let n = 0; n < size; n++) waiters.start(held, increment);
      await nextTurn();
    },
    async () => {
      await holder.release();
      await waiters.allEnded();
    },
  );
  return { ...cost, counter, lost: waiters.failed };
}

async function countMissing(client: Client, crowd: Crowd, redis: Connection): Promise<number> {
  const names = Array.from({ length: crowd.size }, (_, n) => `${crowd.name}-${n}`);
  return crowd.size - (await redis.exists(names.map((name) => client.keyOf?.(name) ?? name)));
}

/** Keeps `size` locks, and counts the commands that renew them and the holds that do not last. */
export async function keepHolds(
  client: Client,
  upkeep: Upkeep,
  redis: Connection,
): Promise<{ commandsPerSecond: number; lost: number }> {
  const holds = new Holds(client);
  await holds.take(upkeep, upkeep.arrivalMs);
  const sentBefore = commandsSent();
  const start = performance.now();
  await sleep(upkeep.windowMs);
  const commandsPerSecond = ((commandsSent() - sentBefore) * 1000) / (performance.now() - start);

  const missing = await countMissing(client, upkeep, redis);
  // A library that has lost a hold may retry its release for ever.
  if (!client.stranding) await holds.release();
  return { commandsPerSecond, lost: Math.max(missing, holds.failed) };
}

function wavesOf(client: Client, { name, size }: Crowd): { crowd: Crowd; holds: Holds }[] {
  return Array.from({ length: Math.ceil(size / WAVE) }, (_, n) => ({
    crowd: { name: `${name}-${n}`, size: Math.min(WAVE, size - n * WAVE) },
    holds: new Holds(client),
  }));
}

/** The floor of `outlastLeases`: the heap of as many pending calls, with no library and no Redis. */
export async function weighBareCalls(all: Crowd): Promise<number> {
  const waves = wavesOf(bareCalls(), all);
  const heapBefore = liveHeap();
  for (const { crowd, holds } of waves) await holds.take(crowd);
  const heapBytes = liveHeap() - heapBefore;
  // Only now, so that nothing can be collected before it is weighed.
  for (const { holds } of waves) await holds.release();
  return heapBytes;
}

/**
 * Takes `size` locks in waves, and keeps them until the process ends. A hold is lost if its key is
 * gone, or its handle says so. `cpuShare` is the part of a core that renewal took.
 */
export async function outlastLeases(
  client: Client,
  { windowMs, ...all }: LastingCrowd,
  redis: Connection,
): Promise<{ heapBytes: number; cpuShare: number; lost: number }> {
  const waves = wavesOf(client, all);
  const heapBefore = liveHeap();
  for (const { crowd, holds } of waves) await holds.take(crowd);

  const cpuBefore = cpuMicros();
  const start = performance.now();
  await sleep(windowMs);
  const cpuShare = (cpuMicros() - cpuBefore) / 1000 / (performance.now() - start);

  let lost = 0;
  for (const { crowd, holds } of waves) {
    const missing = await countMissing(client, crowd, redis);
    const held = holds.entered.filter((hold) => hold?.isHeld).length;
    lost += Math.max(missing, crowd.size - held);
  }
  // Last, because a full collection of this heap stops renewal for seconds.
  return { heapBytes: liveHeap() - heapBefore, cpuShare, lost };
}

/** Locks each of `size` names once, and gives the live heap afterwards. */
export async function passThrough(
  client: Client,
  { name, size, callers }: Crowd & { callers: number },
): Promise<number> {
  let next = 0;
  await Promise.all(
    Array.from({ length: callers }, async () => {
      while (next < size) await client.lock(`${name}-${next++}`)(async () => {});
    }),
  );
  return liveHeap();
}
