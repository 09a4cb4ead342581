import type { LockKind } from '../../../libs/core/src/index.js';
import type { Entry } from '../checks/occupancy.js';
import type { Caller } from '../world/caller.js';
import type { Workload } from '../world/world.js';
import { FAMILIES, single } from './kinds.js';
import { type Visit, visit } from './visit.js';

type Nested = Pick<Visit, 'parent' | 'reentrant'>;

/**
 * A holder's parallel branches re-enter, and with `reentrant: true` some outlive it. A reader in a
 * writer is a downgrade.
 */
export const reentry: Workload = (world) => {
  const { random } = world;
  const kinds = random.pick([...FAMILIES, ['write', 'write', 'read'] as const]);

  async function nest(caller: Caller, kind: LockKind, depth: number, nested?: Nested) {
    const branches: Promise<void>[] = [];
    const inside = async (entry: Entry) => {
      const isAwaited = random.chance(0.6);
      const inEntry: Nested = { parent: () => entry, reentrant: isAwaited ? undefined : true };
      for (let left = random.integer(depth === 2 ? 1 : 0, depth); left > 0; left--) {
        const inner = kind === 'write' && random.chance(0.6) ? 'read' : kind;
        branches.push(nest(caller.branch(), inner, random.chance(0.3) ? depth - 1 : 0, inEntry));
      }
      await (branches.length > 0 && isAwaited ? Promise.all(branches) : caller.work());
    };
    await visit(caller, { ...single(caller, kind, 'x'), ...nested, inside });
    await Promise.all(branches);
  }

  for (const depth of [2, random.pick([0, 0, 2])]) {
    world.spawn((caller) => nest(caller, random.pick(kinds), depth));
  }
};
