import type { Socket } from './driver/watched-command.js';
import { isTransient } from './errors.js';
import type { Link } from './link.js';

/** Tells apart the servers behind one address: a proxy sends a script to the one that has its key. */
export const RUN_ID_LUA = `return string.match(redis.call('INFO', 'server'), 'run_id:(%w+)')`;
/** Gives the reply to TIME, or 0 if scripts may not use it. */
export const TIME_LUA = `local time = redis.pcall('TIME') return time[1] and time or 0`;

/** What came of a command that an endpoint may not know. With no reply or refusal, nothing was learnt. */
export interface Answer {
  readonly reply?: unknown;
  readonly refusal?: string;
  /** Why a probe's connection failed. */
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
