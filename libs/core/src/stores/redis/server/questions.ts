import type { Redis, RedisOptions } from 'ioredis';
import { ignore } from '../../../model/support.js';
import { isReplyError } from './driver/failures.js';
import { BARE_HANDSHAKE } from './driver/internals.js';
import { isTransient, safeText } from './errors.js';
import type { Link } from './link.js';
import type { SideConnections } from './side-connections.js';
import type { Socket } from './driver/watched-command.js';

/** What came of a command that an endpoint may not know. With no reply or refusal, nothing was learnt. */
export interface Answer {
  readonly reply?: unknown;
  readonly refusal?: string;
  /** Why `askAside` could not ask. */
  readonly connectionError?: string;
  /** Where `ask` got it. */
  readonly socket?: Socket;
}

export function ask(link: Link, name: string, args: string[], timeoutMs: number): Promise<Answer> {
  return new Promise((resolve) => {
    link.send(name, args, timeoutMs, {
      onReply: (reply, _mayBeRepeat, socket) => resolve({ reply, socket }),
      onErrorReply: (refusal, _mayBeRepeat, socket) => resolve({ refusal, socket }),
      onFailure: () => resolve({}),
    });
  });
}

/** Whether asking again would tell no more. */
export function isFinal({ reply, refusal }: Answer): boolean {
  if (refusal === undefined) return reply !== undefined;
  return /^(MOVED|ASK) /.test(refusal) || !(isTransient(refusal) || refusal.startsWith('BUSY'));
}

/**
 * Asks on a connection of its own, because twemproxy closes one that sends a command it does not
 * know. To lose two in a row, each just after a PONG, counts as that refusal.
 */
export async function askAside(
  sides: SideConnections,
  like: Redis,
  name: string,
  args: string[],
  timeoutMs: number,
  overrides?: RedisOptions,
): Promise<Answer> {
  for (let attempt = 0; attempt < 2; attempt++) {
    const redis = sides.open(like, timeoutMs, { ...BARE_HANDSHAKE, db: 0, ...overrides });
    // ioredis 5 sends the PING behind an AUTH that may fail, and the PING's error then hides why.
    let handshakeError: string | undefined;
    redis.once('error', (error: unknown) => (handshakeError = safeText(error)));
    try {
      const pingError = await redis.ping().then(ignore, safeText);
      if (pingError !== undefined) return { connectionError: handshakeError ?? pingError };
      return { reply: await redis.call(name, ...args) };
    } catch (error) {
      if (isReplyError(error)) return { refusal: safeText(error) };
    } finally {
      if (redis.status !== 'end') redis.disconnect();
    }
  }
  return { refusal: `unsupported command '${name}'` };
}
