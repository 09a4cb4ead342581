import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { STURDY_LEASE } from '../../support/clients.js';
import { startWorker, type Worker } from '../../support/processes.js';
import type { Kind } from '../support/kinds.js';
import { expectBusy, expectFree, Scene } from '../support/scene.js';
import type { NetworkWorld } from '../support/world.js';

/** Starts one process that holds every kind, with a rival for each in this one. */
async function startHolder(world: NetworkWorld, kinds: readonly Kind[]) {
  const scenes = kinds.map((kind) => new Scene(world, kind));
  const rivals = await Promise.all(scenes.map(async (scene) => (await scene.replica()).rival));
  const names = Object.fromEntries(kinds.map(({ name }, index) => [name, scenes[index]!.name]));
  const holder: Worker = startWorker(new URL('../support/holder.ts', import.meta.url), [
    JSON.stringify({ address: world.address, names, lease: STURDY_LEASE }),
  ]);
  for (const { name } of kinds) await holder.next(`holds ${name}`);
  await Promise.all(rivals.map(expectBusy));
  return { scenes, rivals, holder };
}

export function processes(world: () => NetworkWorld, kinds: readonly Kind[]): void {
  const rows = kinds.map(({ name }, index) => ({ name, index }));

  function stage(strike: (it: Awaited<ReturnType<typeof startHolder>>) => Promise<unknown>) {
    let staged: Awaited<ReturnType<typeof startHolder>>;
    beforeAll(async () => {
      await strike((staged = await startHolder(world(), kinds)));
    });
    afterAll(() => Promise.all(staged.scenes.map((scene) => scene.close())));
    return () => staged;
  }

  describe.concurrent('a holder that is killed', () => {
    const staged = stage(({ holder }) => holder.kill());

    it.each(rows)('frees $name when its lease ends', async ({ index }) => {
      await expectFree(staged().rivals[index]!);
      await staged().scenes[index]!.expectNothingLeft();
    });
  });

  describe.concurrent('a holder that is frozen while another takes and releases the lock', () => {
    const staged = stage(async ({ holder, rivals }) => {
      holder.freeze();
      await Promise.all(rivals.map(expectFree));
      holder.thaw();
    });

    it.each(rows)('is told of losing $name, and does not recreate it', async ({ name, index }) => {
      expect(await staged().holder.next(`ended ${name}`)).toMatchObject({ outcome: 'LOCK_LOST' });
      await staged().scenes[index]!.expectNothingLeft();
    });

    it('exits unaided, with no unhandled rejection', async () => {
      expect(await staged().holder.exited).toEqual({ code: 0, signal: null });
    });
  });
}
