import { RELEASED } from '../../../../model/claim.js';
import type { Claim, Claimable, Release } from '../../../../model/claim.js';
import type { MultiAttempt, Primitive } from '../../../../model/store.js';
import type { Confirmation } from '../../server/batch.js';
import { describe } from '../shared/protocol.js';
import { ReentrantLock } from './reentrant.js';
import { script } from './reentrant.lua.js';

/** Keeps the script to a few milliseconds. Larger multi-locks take their members in batches. */
const MAX_MEMBERS = 1000;
const IF_ALL_GRANTED: Confirmation = {
  isGrant: true,
  appliesTo: (it) => Number((it as unknown[])[0]) === 1,
};

/** Reentrant and fenced locks on one server, or in one slot of a cluster, can be taken by one script. */
export function atomicMultiLockOf(
  members: readonly Primitive[],
): Claimable<MultiAttempt> | undefined {
  if (members.length > MAX_MEMBERS || !members.every((it) => it instanceof ReentrantLock)) return;
  const first = members[0]!;
  const areTogether = members.every(({ keys }) => first.server.areTogether(first.keys, keys));
  return areTogether ? new AtomicMultiLock(members, first.name) : undefined;
}

class AtomicMultiLock implements Claimable<MultiAttempt> {
  constructor(
    private readonly members: readonly ReentrantLock[],
    readonly name: string,
  ) {}

  attempt(claim: Claim): Promise<MultiAttempt> {
    const first = this.members[0]!;
    const allKeys: string[] = [];
    let kinds = '';
    for (const { rules, keys } of this.members) {
      allKeys.push(keys.main);
      if (rules.kind === 'fenced') allKeys.push(keys.tokenCounter);
      kinds += rules.kind[0];
    }
    const { fencing } = first.server.settings;
    const [plain, fenced] = [describe('reentrant', claim), describe('fenced', claim)];
    const args = [
      String(allKeys.length),
      claim.owner,
      String(claim.leaseMs),
      kinds,
      plain,
      fenced,
      fencing,
    ] as const;
    return first.run(script.acquireAll, allKeys, args, decodeAttempt, IF_ALL_GRANTED);
  }

  async release(claim: Claim): Promise<Release> {
    await Promise.all(this.members.map((member) => member.release(claim, 'none', 0)));
    return RELEASED;
  }
}

function decodeAttempt(reply: unknown, mayRunAgain: boolean): MultiAttempt {
  const [granted, ...rest] = (reply as unknown[]).map(Number);
  if (!granted) return { granted: false, retryInMs: 0, blocker: rest[0]!, mayRunAgain };
  return { granted: true, fencingTokens: rest.map((token) => token || undefined), mayRunAgain };
}
