import { NO_LOCK, RLOCK } from '../contenders.js';
import { checkGuardedCounter } from '../guarded-counter.js';
import { figure, percent, times, withSpread } from '../report/figures.js';
import type { Findings } from '../report/section.js';
import type { Stage } from '../rig/stage.js';
import { Worker } from '../rig/worker.js';
import { median, pairedRatio, shuffledRounds, sum, summarise } from '../stats.js';
import type { Crowd, CrowdCost } from '../worker/crowds.js';
import type { Row } from './row.js';

const SMALL = 10_000;
const LARGE = 100_000;

/** Weighs crowds of both sizes. */
async function compareSizes(
  stage: Stage,
  usualRounds: number,
  weigh: (crowd: Crowd) => Promise<CrowdCost>,
): Promise<Findings> {
  const slice = async ({ size }: { size: number }): Promise<CrowdCost> => {
    const redisBefore = await stage.servers.cpuMicros();
    const { cpuMicros, heapBytes, lost } = await weigh({ name: stage.newName(), size });
    const redisMicros = (await stage.servers.cpuMicros()) - redisBefore;
    return { cpuMicros: (cpuMicros + redisMicros) / size, heapBytes: heapBytes / size, lost };
  };
  await slice({ size: SMALL });
  const { rounds } = stage.plan({ rounds: usualRounds, sliceMs: 0 });
  const sizes = [{ size: SMALL }, { size: LARGE }];
  const series = await stage.profiled(() => shuffledRounds(sizes, rounds, slice));
  const [small, large] = series.map(({ size, samples }) => ({
    size,
    cpu: samples.map(({ cpuMicros }) => cpuMicros),
    heap: median(samples.map(({ heapBytes }) => heapBytes)),
    lost: sum(samples.map(({ lost }) => lost)),
  }));
  const lost = small!.lost + large!.lost;
  const growth = pairedRatio(large!.cpu, small!.cpu).median;
  return {
    method: `The CPU is that of the process and of Redis together. Rounds: ${rounds}.`,
    table: [
      ['Count', 'CPU each, µs', 'Heap each, bytes', 'Lost'],
      ...[small!, large!].map((crowd) => [
        figure(crowd.size),
        withSpread(summarise(crowd.cpu)),
        figure(crowd.heap),
        figure(crowd.lost),
      ]),
    ],
    targets: [
      { goal: 'None lost', reached: `${figure(lost)} lost`, met: lost === 0 },
      {
        goal: 'At most 2 KB of heap each',
        reached: `${figure(large!.heap)} bytes`,
        met: large!.heap <= 2048,
      },
      {
        goal: 'Cost each at most 1.5× that at 10,000',
        reached: lost > 0 ? 'unknown, because calls failed' : times(growth),
        met: lost === 0 && growth <= 1.5,
      },
    ],
  };
}

export const manyHolds: Row = {
  id: 'holds',
  title: '100,000 holds',
  contenders: [RLOCK],
  async run(stage) {
    const [{ workers }] = await stage.enter();
    const findings = await compareSizes(stage, 2, (crowd) => workers[0].call('weighHolds', crowd));
    return {
      ...findings,
      method: `All are taken at once, then released at once. ${findings.method}`,
    };
  },
};

const MILLION = 1_000_000;
const THREE_LEASES_MS = 90_000;
const MAX_BYTES_EACH = 1200;
const MAX_RENEWAL_SHARE = 0.5;

/** In a process of its own, which has ended before the holds need the memory. */
async function weighFloor(crowd: Crowd): Promise<number> {
  const worker = new Worker(NO_LOCK);
  try {
    return await worker.call('weighBareCalls', crowd);
  } finally {
    await worker.stop();
  }
}

export const millionHolds: Row = {
  id: 'million',
  title: '1,000,000 holds in one process',
  contenders: [RLOCK],
  async run(stage) {
    const floorEach = (await weighFloor({ name: stage.newName(), size: MILLION })) / MILLION;
    const [{ label, workers }] = await stage.enter();
    const { sliceMs: windowMs } = stage.plan({ rounds: 1, sliceMs: THREE_LEASES_MS });
    const { heapBytes, cpuShare, lost } = await stage.profiled(() =>
      workers[0].call('outlastLeases', { name: stage.newName(), size: MILLION, windowMs }),
    );
    const bytesEach = heapBytes / MILLION;
    const losses = `${figure(lost)} lost in ${figure(windowMs / 1000)} s`;
    return {
      method:
        `They are taken 10,000 at a time on the default lease of 30 s, and all are then kept for ` +
        `${figure(windowMs / 1000)} s. The heap is weighed at the end, after a full collection. ` +
        'The floor is as many pending calls with no library and no Redis. Each has only an async ' +
        'function that awaits the work in an `AsyncLocalStorage` scope, an `AsyncResource` for ' +
        "the caller's context, and a record of its name, owner and deadline.",
      table: [
        ['Contender', 'Count', 'Heap each, bytes', 'Renewal, share of a core in Node', 'Lost'],
        [label, figure(MILLION), figure(bytesEach), percent(cpuShare), figure(lost)],
        ['Floor (pending calls alone)', figure(MILLION), figure(floorEach), '', ''],
      ],
      targets: [
        {
          goal: 'None lost over three leases',
          reached: losses,
          met: lost === 0 && windowMs >= THREE_LEASES_MS,
        },
        {
          goal: 'At most 1.2 KB of heap each',
          reached: `${figure(bytesEach)} bytes`,
          met: bytesEach <= MAX_BYTES_EACH,
        },
        {
          goal: 'At most half a core to renew them',
          reached: `${percent(cpuShare)} of a core in Node`,
          // A shorter window may end before the renewals fall due, and a lost hold needs none.
          met: cpuShare <= MAX_RENEWAL_SHARE && lost === 0 && windowMs >= THREE_LEASES_MS,
        },
      ],
      headlines: [
        {
          ours: `${figure(bytesEach)} bytes each, ${losses}`,
          toFloor: `${times(bytesEach / floorEach)} the heap`,
        },
      ],
    };
  },
};

export const manyWaiters: Row = {
  id: 'waiters',
  title: '100,000 waiters',
  contenders: [RLOCK],
  async run(stage) {
    const [{ label, workers }] = await stage.enter();
    const findings = await compareSizes(stage, 1, async (crowd) => {
      const cost = await workers[0].call('weighWaiters', crowd);
      checkGuardedCounter(label, cost.counter, crowd.size - cost.lost);
      return cost;
    });
    const setting = 'All queue for one name, then each is served and raises a counter in memory.';
    return { ...findings, method: `${setting} ${findings.method}` };
  },
};

/** Compiled code moves the heap a little. A leak of one pointer a name would be 8 MB. */
const HEAP_TOLERANCE_BYTES = 500_000;

export const manyNames: Row = {
  id: 'names',
  title: '1,000,000 distinct names in turn',
  contenders: [RLOCK],
  async run(stage) {
    const [{ workers }] = await stage.enter();
    const passThrough = (size: number): Promise<number> =>
      workers[0].call('passThrough', { name: stage.newName(), size, callers: 256 });
    const heapBefore = await passThrough(20_000);
    const keysBefore = await stage.servers.countKeys();
    const heapAfter = await stage.profiled(() => passThrough(1_000_000));
    const keysAfter = await stage.servers.countKeys();
    return {
      method: '256 callers lock each name once. The heap is weighed after a full collection.',
      table: [
        ['Moment', 'Heap, KB', 'Redis keys'],
        ['After 20,000 to warm up', figure(heapBefore / 1000), figure(keysBefore)],
        ['After 1,000,000 more', figure(heapAfter / 1000), figure(keysAfter)],
      ],
      targets: [
        {
          goal: 'The heap ends where it began, within 500 KB',
          reached: `${figure((heapAfter - heapBefore) / 1000)} KB more`,
          met: heapAfter - heapBefore <= HEAP_TOLERANCE_BYTES,
        },
        {
          goal: 'The key count ends where it began',
          reached: `${figure(keysAfter - keysBefore)} more`,
          met: keysAfter <= keysBefore,
        },
      ],
    };
  },
};
