import { clientOf } from '../model/owner.js';
import type {
  Attempt,
  Claim,
  Listener,
  LockPrimitive,
  Release,
  Stay,
  Succession,
} from '../model/store.js';
import { jittered } from '../model/support.js';
import { ExclusiveLock } from './exclusive.js';
import { mutex } from './mutex.lua.js';
import {
  decodeAttempt,
  decodeRelease,
  describe,
  HEAD_START_MS,
  MESSAGES,
  RESERVATION_MS,
} from './protocol.js';

/** The reentrant and the fenced lock. Processes that wait for it take turns. */
export class Mutex extends ExclusiveLock<'reentrant' | 'fenced' | 'red'> implements LockPrimitive {
  readonly takesTurns = true;

  release({ owner }: Claim, next: Succession, lingerMs: number): Promise<Release> {
    const { place } = this;
    const args = [owner, place.lockChannel, next, String(lingerMs)] as const;
    return this.server.run(mutex.release, place, [place.key], args, decodeRelease);
  }

  withdraw({ owner }: Claim): Promise<unknown> {
    const { place } = this;
    return this.server.run(mutex.withdraw, place, [place.key], [owner, place.lockChannel], Boolean);
  }

  listen({ owner }: Claim, listener: Listener): () => void {
    const { lockChannel, slot } = this.place;
    const channels = [`${lockChannel}:${clientOf(owner)}`, lockChannel] as const;
    return this.server.listen({ channels, slot, delayOf }, listener);
  }

  protected acquire(claim: Claim, stay: Stay): Promise<Attempt> {
    const { server, place, kind } = this;
    const args = [claim.owner, String(claim.leaseMs), describe(kind, claim), stay] as const;
    return kind === 'fenced'
      ? server.run(mutex.acquireFenced, place, [place.key, place.tokenCounter], args, decodeAttempt)
      : server.run(mutex.acquire, place, [place.key], args, decodeAttempt);
  }

  protected get renewal(): typeof mutex.renew {
    return mutex.renew;
  }
}

function delayOf(message: string): number {
  if (message === MESSAGES.passedOn) return RESERVATION_MS;
  return message === MESSAGES.freeForOthers ? jittered(2 * HEAD_START_MS) : 0;
}
