import { GRANTED, RELEASED } from '../model/store.js';
import type { Attempt, Claim, Joint, Primitive, Release } from '../model/store.js';
import { ignore } from '../model/support.js';
import type { Server } from '../redis/server.js';
import { Mutex } from './mutex.js';
import { mutex } from './mutex.lua.js';
import { describe } from './protocol.js';

/** Keeps the script to a few milliseconds. Larger multi-locks take their members in batches. */
const MOST_MEMBERS = 1000;

/** Plain and fenced locks in one slot, taken by one script. It is only ever tried once. */
export class MutexJoint implements Joint {
  readonly kind = 'multi';
  readonly id = 'multi';
  readonly admits = 'one';
  readonly queuesInStore = true;
  readonly name: string;
  blocker = 0;
  fencingTokens: readonly (number | undefined)[] = [];

  private constructor(
    private readonly server: Server,
    private readonly members: readonly Mutex[],
    private readonly first: Mutex,
  ) {
    this.name = first.name;
  }

  static of(server: Server, members: readonly Primitive[]): MutexJoint | undefined {
    if (members.length > MOST_MEMBERS || !members.every((it) => it instanceof Mutex)) return;
    const [first] = members;
    if (!first || members.some(({ place }) => place.slot !== first.place.slot)) return;
    return new MutexJoint(server, members, first);
  }

  async attempt(claim: Claim): Promise<Attempt> {
    const { server, members } = this;
    const keys = members.flatMap(({ kind, place }) =>
      kind === 'fenced' ? [place.key, place.tokenCounter] : [place.key],
    );
    const kinds = members.map(({ kind }) => kind[0]).join('');
    const abouts = [describe('reentrant', claim), describe('fenced', claim)] as const;
    const args = [claim.owner, String(claim.leaseMs), kinds, ...abouts] as const;
    const [granted, ...rest] = await server.run(
      mutex.acquireAll,
      this.first.place,
      keys,
      args,
      (it) => (it as unknown[]).map(Number),
    );
    if (!granted) {
      this.blocker = rest[0] ?? 0;
      return { granted: false, retryInMs: 0 };
    }
    this.fencingTokens = rest.map((token) => token || undefined);
    if (server.settings.replicas) await this.confirm(claim);
    return GRANTED;
  }

  async release(claim: Claim): Promise<Release> {
    await Promise.all(this.members.map((member) => member.release(claim, 'leaves', 0)));
    return RELEASED;
  }

  listen(): () => void {
    return ignore;
  }

  private async confirm(claim: Claim): Promise<void> {
    try {
      await Promise.all(this.members.map((member) => member.confirm(claim)));
    } catch (error) {
      await this.release(claim).catch(ignore);
      throw error;
    }
  }
}
