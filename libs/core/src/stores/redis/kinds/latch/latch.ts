import { LockLostError } from '../../../../model/errors.js';
import {
  type Attempt,
  type Claim,
  GRANTED,
  type Release,
  RELEASED,
} from '../../../../model/claim.js';
import type { Confirmation } from '../../server/batch.js';
import type { DataLoss } from '../../server/primary/data-loss.js';
import { Counter } from '../shared/counter.js';
import { RECHECK_MS } from '../../../../kinds/shared/timing.js';
import { script } from './latch.lua.js';

/** Tells Redisson's waiters that the latch is counting again. */
const CLOSED = '1';

/** Holds the reply until the client knows whether the server has restarted. */
const IF_OPEN: Confirmation = { isGrant: false, appliesTo: (count) => Number(count) <= 0 };
/** The awaited latches that were still counting after a loss of data. */
const survivorsOf = new WeakMap<DataLoss, Set<string>>();

/** Passing a latch takes nothing, so there is nothing to undo. */
export class Latch extends Counter {
  protected readonly script = script;
  protected readonly channel = this.keys.latchChannel;

  override async trySet(count: number, changeId: string): Promise<boolean> {
    // A latch at 0 is one that is not there.
    return count === 0 ? (await this.count()) === 0 : super.trySet(count, changeId, CLOSED);
  }

  override delete(changeId: string): Promise<boolean> {
    return super.delete(changeId, this.keys.main);
  }

  async countDown(changeId: string): Promise<void> {
    await this.change(script.countDown, changeId, [], []);
  }

  async release(): Promise<Release> {
    return RELEASED;
  }

  /** A latch that is missing is open, unless Redis has lost it while the caller was waiting. */
  async attempt({ askedAt }: Claim): Promise<Attempt> {
    const { server, keys, name } = this;
    const count = await this.run(script.read, [keys.main], [], Number, IF_OPEN);
    const loss = server.lastLossOf(keys);
    if (loss && askedAt < loss.claimTime && !survivorsOf.get(loss)?.has(name)) {
      if (count <= 0)
        throw new LockLostError(name, 'Redis restarted or evicted keys, and the latch is gone');
      survivorsOf.set(loss, (survivorsOf.get(loss) ?? new Set<string>()).add(name));
    }
    return count > 0 ? { granted: false, retryInMs: RECHECK_MS } : GRANTED;
  }
}
