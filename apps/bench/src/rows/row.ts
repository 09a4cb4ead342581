import type { Contender } from '../contenders.js';
import type { Findings } from '../report/section.js';
import type { Store, Topology } from '../rig/servers.js';
import type { Stage } from '../rig/stage.js';
import type { Kind } from '../worker/client.js';

export interface Row {
  /** Its name for `--only`. */
  readonly id: string;
  readonly title: string;
  readonly store?: Store;
  readonly topology?: Topology;
  readonly kind?: Kind;
  /** The first is ours, and the others are compared with it. */
  readonly contenders: readonly Contender[];
  run(stage: Stage): Promise<Findings>;
}

export function storeOf({ store = 'redis' }: Row): Store {
  return store;
}
