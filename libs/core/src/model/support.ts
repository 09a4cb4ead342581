import { AsyncResource } from 'node:async_hooks';

const detached = new AsyncResource('nestjs-rlock');

/** Runs `work` in no caller's async context. Timers and sockets keep the one they are made in. */
export function runDetached<T>(work: () => T): T {
  return detached.runInAsyncScope(work);
}

/** Between half of `ms` and `ms`, so that rivals do not retry in step. */
export function jittered(ms: number): number {
  return (ms * (1 + Math.random())) / 2;
}

/** Never throws, whatever was thrown. */
export function messageOf(error: unknown): string {
  try {
    return String(error instanceof Error ? error.message : error);
  } catch {
    return 'a value that cannot be shown as text';
  }
}

/** Names and labels come from users, and a terminal would obey the control characters in them. */
export function printable(text: string): string {
  return text.replaceAll(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (character) =>
    character
      .split('')
      .map((unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`)
      .join(''),
  );
}

export function ignore(): void {}
