import type { KindRules } from '../../../../model/kind-rules.js';
import type {
  Attempt,
  Backlog,
  Claim,
  Handoff,
  Release,
  WaitMode,
} from '../../../../model/claim.js';
import type { Confirmation, Decode } from '../../server/batch.js';
import type { LockKeys } from '../../server/lock-keys.js';
import type { Operation } from '../../server/script.js';
import type { Server } from '../../server/server.js';
import { IF_HELD } from './protocol.js';

/** A renewal for 0 ms only looks and counts, so nobody relies on it after a failover. */
export function confirmationOfRenewal(leaseMs: number): Confirmation | undefined {
  return leaseMs > 0 ? IF_HELD : undefined;
}

/** One name on one server. */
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

  abstract attempt(claim: Claim, mode: WaitMode, backlog: Backlog): Promise<Attempt>;

  abstract release(claim: Claim, handoff: Handoff, delayMs: number): Promise<Release>;

  run<Keys extends readonly string[], Args extends readonly string[], T>(
    operation: Operation<Keys, Args>,
    keys: NoInfer<Keys>,
    args: NoInfer<Args>,
    decode: Decode<T>,
    confirmation?: Confirmation,
  ): Promise<T> {
    return this.server.batcher.run(operation, this.keys.slot, keys, args, decode, confirmation);
  }
}
