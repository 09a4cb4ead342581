import type { Workload } from '../world/world.js';

/** One caller counts a latch down to 0, and the others wait for it. None may pass early. */
export const latch: Workload = (world) => {
  const { server } = world;
  const count = server.setCount('latch', world.random.integer(1, 3));
  let asked = 0;

  world.spawn(async (caller) => {
    const latch = caller.replica.locks.getCountDownLatch('latch');
    while (server.count('latch')) {
      await caller.work();
      asked++;
      await caller.tolerate(() => latch.countDown());
    }
  }, world.replicas[0]);

  world.spawnSeveral(async (caller) => {
    const latch = caller.replica.locks.getCountDownLatch('latch');
    caller.log?.('awaits the latch');
    const hasPassed = await caller
      .withWaitOptions((options) => latch.await(options))
      .finally(
        world.wakeUps.watch(caller, ['latch'], () => (server.count('latch') ? Infinity : 0)),
      );
    caller.log?.(hasPassed ? 'passes' : 'finds it closed');
    if (!hasPassed || asked >= count) return;
    world.report.fail('latch', `${caller.name} passed after ${asked} of ${count} counts`);
  });
};
