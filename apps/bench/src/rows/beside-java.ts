import { REDISSON, RLOCK } from '../contenders.js';
import { checkGuardedCounter } from '../guarded-counter.js';
import { percent } from '../report/figures.js';
import { describePlan, type Entrant, type Slice, type Stage } from '../rig/stage.js';
import { median } from '../stats.js';
import type { Row } from './row.js';
import { warmUp, warmUpOnFreeLocks } from './warm-up.js';

const THREADS = [1, 8];
const LEAST_SHARE = 0.25;

/** Both take one lock for the same time. Gives the Node caller's share of the grants. */
async function shareOf(
  stage: Stage,
  sides: readonly Entrant[],
  threads: number,
  durationMs: number,
): Promise<number> {
  const load = { name: stage.newName(), counter: stage.newName(), durationMs };
  const [node, java] = await Promise.all(
    sides.map(({ contender, workers: [worker] }) =>
      worker.call('hot', { ...load, callers: contender === REDISSON ? threads : 1 }),
    ),
  );
  const increments = node!.increments + java!.increments;
  checkGuardedCounter(
    'Node beside Java',
    await stage.servers.readCounter(load.counter),
    increments,
  );
  return node!.increments / increments;
}

export const besideJava: Row = {
  id: 'beside-java',
  title: 'A lone caller beside Java, on a hot key',
  contenders: [RLOCK, REDISSON],
  async run(stage) {
    const sides = await stage.enter();
    if (sides.length < 2)
      return { method: 'It needs Redisson.', table: [['No result']], targets: [] };
    const alone: Slice<unknown> = ({ workers: [worker] }, durationMs) =>
      worker.call('hot', {
        name: stage.newName(),
        counter: stage.newName(),
        callers: 8,
        durationMs,
      });
    await warmUpOnFreeLocks(sides);
    await warmUp(sides, alone);

    const plan = stage.plan({ rounds: 7, sliceMs: 500 });
    const shares = THREADS.map((): number[] => []);
    for (let round = 0; round < plan.rounds; round++) {
      for (const [at, threads] of THREADS.entries()) {
        shares[at]!.push(await shareOf(stage, sides, threads, plan.sliceMs));
      }
    }
    const worst = Math.min(...shares.map(median));
    return {
      method: `One Node caller and Redisson's threads take one lock. ${describePlan(plan)} The guarded counter was right in every slice.`,
      table: [
        ['Java threads', "Node's share of the grants", 'In its worst slice'],
        ...shares.map((it, at) => [
          String(THREADS[at]),
          percent(median(it)),
          percent(Math.min(...it)),
        ]),
      ],
      targets: [
        { goal: 'At least 25% of the grants', reached: percent(worst), met: worst >= LEAST_SHARE },
      ],
      headlines: [{ ours: `${percent(worst)} of the grants` }],
    };
  },
};
