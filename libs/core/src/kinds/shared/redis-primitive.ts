import type { KindRules } from '../../model/kind-rules.js';
import type { Attempt, Backlog, Claim, Handoff, Release, WaitMode } from '../../model/store.js';
import { GrantGoneError } from '../../model/store.js';
import { ignore } from '../../model/support.js';
import type { Decode } from '../../redis/batcher.js';
import type { LockKeys } from '../../redis/lock-keys.js';
import type { Nodes } from '../../redis/nodes.js';
import type { Operation } from '../../redis/script.js';
import type { Confirmation, Server } from '../../redis/server.js';

export type Renewal = readonly [lease: string, holdCount: string, confirmation?: Confirmation];

/** A row of the registry. */
export interface Kind<Opened> {
  readonly rules: KindRules;
  open(
    servers: { readonly server: Server; readonly nodes: Nodes },
    name: string,
    limit?: number,
  ): Opened;
}

/** The row of a kind that lives on the main server. */
export function kindOf<Opened>(
  Class: new (server: Server, name: string, rules: KindRules) => Opened,
  rules: KindRules,
): Kind<Opened> {
  return { rules, open: ({ server }, name) => new Class(server, name, rules) };
}

/**
 * One name on one server, and what the `replicas` option adds to its grants.
 *
 * A grant is confirmed by renewing it on a connection that then sends WAIT. The renewal proves that
 * this primary still has the grant, and replicas that have the renewal have all that came before it.
 */
export abstract class RedisPrimitive {
  readonly id: string;
  readonly keys: LockKeys;

  constructor(
    readonly server: Server,
    readonly name: string,
    readonly rules: KindRules,
  ) {
    this.id = `${rules.family}:${name}`;
    this.keys = server.keysOf(name);
  }

  get shard(): string | undefined {
    return this.server.shardOf(this.keys);
  }

  abstract release(claim: Claim, handoff: Handoff, delayMs: number): Promise<Release>;

  protected abstract acquire(claim: Claim, mode: WaitMode, backlog: Backlog): Promise<Attempt>;

  /** It must write whenever it answers `true`, or WAIT would have nothing to count. */
  protected abstract sendRenewal(claim: Claim, renewal: Renewal): Promise<boolean>;

  attempt(claim: Claim, mode: WaitMode, backlog: Backlog): Promise<Attempt> {
    const attempt = this.acquire(claim, mode, backlog);
    if (!this.server.settings.replicas) return attempt;
    return attempt.then(async (it) => (it.granted && (await this.confirmOnReplicas(claim)), it));
  }

  renew(claim: Claim, leaseMs: number, holdCount: number): Promise<boolean> {
    const confirmation = leaseMs > 0 ? 'renewal' : undefined;
    return this.sendRenewal(claim, [String(leaseMs), String(holdCount), confirmation]);
  }

  /** Undoes the grant and rejects, unless the replicas have it. */
  async confirmOnReplicas(claim: Claim): Promise<void> {
    try {
      if (await this.sendRenewal(claim, [String(claim.leaseMs), '1', 'grant'])) return;
      throw new GrantGoneError(
        `The grant of ${JSON.stringify(this.name)} was gone before the replicas could confirm it`,
      );
    } catch (error) {
      await this.release(claim, 'none', 0).catch(ignore);
      throw error;
    }
  }

  /** With a `confirmation`, and the `replicas` option, it succeeds only once they have the write. */
  run<Keys extends readonly string[], Args extends readonly string[], T>(
    operation: Operation<Keys, Args>,
    keys: NoInfer<Keys>,
    args: NoInfer<Args>,
    decode: Decode<T>,
    confirmation?: Confirmation,
  ): Promise<T> {
    return this.server.batcherFor(confirmation).run(operation, this.keys.slot, keys, args, decode);
  }
}
