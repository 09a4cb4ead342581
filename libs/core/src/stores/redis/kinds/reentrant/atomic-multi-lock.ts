import type { WaitRules } from '../../../../model/kind-rules.js';
import { RELEASED } from '../../../../model/store.js';
import type {
  AtomicMultiLock,
  Attempt,
  Claim,
  Primitive,
  Release,
} from '../../../../model/store.js';
import { ignore } from '../../../../model/support.js';
import type { Confirmation } from '../../server/batch.js';
import { EXCLUSIVE } from '../shared/exclusive-lock.js';
import { describe } from '../shared/protocol.js';
import { ReentrantLock } from './reentrant.js';
import { script } from './reentrant.lua.js';

/** Keeps the script to a few milliseconds. Larger multi-locks take their members in batches. */
const MAX_MEMBERS = 1000;
const RULES: WaitRules = { ...EXCLUSIVE, kind: 'multi', queueKey: (_id, { owner }) => owner };
const IF_ALL_GRANTED: Confirmation = {
  isGrant: true,
  appliesTo: (it) => Number((it as unknown[])[0]) === 1,
};

/** Reentrant and fenced locks on one server, or in one slot of a cluster, can be taken by one script. */
export function atomicMultiLockOf(members: readonly Primitive[]): AtomicMultiLock | undefined {
  if (members.length > MAX_MEMBERS || !members.every((it) => it instanceof ReentrantLock)) return;
  const first = members[0]!;
  const areTogether = members.every(({ keys }) => first.server.areTogether(first.keys, keys));
  return areTogether ? new OneScript(members, first.name) : undefined;
}

class OneScript implements AtomicMultiLock {
  readonly id = 'multi';
  readonly rules = RULES;
  readonly listen = (): (() => void) => ignore;
  blocker = 0;
  fencingTokens: readonly (number | undefined)[] = [];

  constructor(
    private readonly members: readonly ReentrantLock[],
    readonly name: string,
  ) {}

  async attempt(claim: Claim): Promise<Attempt> {
    const { members } = this;
    const first = members[0]!;
    const allKeys = members.flatMap(({ rules, keys }) =>
      rules.kind === 'fenced' ? [keys.main, keys.tokenCounter] : [keys.main],
    );
    const kinds = members.map(({ rules }) => rules.kind[0]).join('');
    const abouts = [describe('reentrant', claim), describe('fenced', claim)] as const;
    const args = [
      claim.owner,
      String(claim.leaseMs),
      kinds,
      ...abouts,
      first.server.settings.fencing,
    ] as const;
    const decode = (it: unknown, again: boolean): readonly [boolean, unknown[]] =>
      [again, it as unknown[]] as const;
    const [mayRunAgain, reply] = await first.run(
      script.acquireAll,
      allKeys,
      args,
      decode,
      IF_ALL_GRANTED,
    );
    const [granted, ...rest] = reply.map(Number);
    if (!granted) {
      this.blocker = rest[0] ?? 0;
      return { granted: false, retryInMs: 0, mayRunAgain };
    }
    this.fencingTokens = rest.map((token) => token || undefined);
    return { granted: true, mayRunAgain };
  }

  async release(claim: Claim): Promise<Release> {
    await Promise.all(this.members.map((member) => member.release(claim, 'none', 0)));
    return RELEASED;
  }
}
