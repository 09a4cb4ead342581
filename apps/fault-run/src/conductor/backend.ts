import type { FaultProxy } from '../../../../test/support/fault-proxy.js';
import type { Address } from '../connect.js';
import type { Leftover } from '../history/entries.js';
import type { Random } from '../random.js';

/** What the run needs that differs between Redis and PostgreSQL, whatever the topology. */
export interface Backend {
  /** Each strikes every server, and resolves when it has been healed. */
  readonly faults: Readonly<Record<string, (random: Random) => Promise<unknown>>>;
  /** Everything that the servers still have. */
  leftovers(): Promise<Leftover[]>;
  startProxy(server: Address): Promise<FaultProxy>;
}
