import type { LockHandle, RLock } from 'nestjs-rlock/core';
import { MILLISECONDS, type Arena, type ClientSettings } from './arena.js';
import type { JavaObject } from './jvm.js';
import { javaLock, nodeLock, type Kind } from './kinds.js';

export type Side = 'Java' | 'Node';

export const DIRECTIONS = [
  { first: 'Java', second: 'Node' },
  { first: 'Node', second: 'Java' },
] as const;

/** The kind that is held, and a kind that it must keep out. */
export type Conflict = readonly [held: Kind, wanted: Kind];

/** One owner of one lock, in either language, so that a case is written once for both ways. */
export interface Owner {
  /** Waits without limit, or re-enters. Without a `leaseTime` the watchdog renews. */
  lock(leaseTime?: number): Promise<void>;
  tryLock(waitTime?: number): Promise<boolean>;
  /** Waits until a pending `lock` or `tryLock` is asleep. */
  untilWaiting(): Promise<void>;
  unlock(): Promise<void>;
  holdCount(): Promise<number>;
  isLocked(): Promise<boolean>;
  forceUnlock(): Promise<boolean>;
}

export function ownerOn(
  arena: Arena,
  side: Side,
  kind: Kind,
  name: string,
  settings?: ClientSettings,
): Owner {
  if (side === 'Java') return javaOwner(javaLock(arena.java(settings), kind, name));
  const lock = nodeLock(arena.node(settings), kind, name);
  return nodeOwner(lock, () => arena.untilNodeListens(name, settings));
}

function javaOwner(lock: JavaObject): Owner {
  return {
    lock: (leaseTime) => lock.call('lock', ...withUnit(leaseTime)),
    tryLock: (waitTime) => lock.call('tryLock', ...withUnit(waitTime)),
    untilWaiting: () => lock.untilParked(),
    unlock: () => lock.call('unlock'),
    holdCount: () => lock.call('getHoldCount'),
    isLocked: () => lock.call('isLocked'),
    forceUnlock: () => lock.call('forceUnlock'),
  };
}

function withUnit(time: number | undefined) {
  return time === undefined ? [] : [time, MILLISECONDS];
}

function nodeOwner(lock: RLock, untilWaiting: () => Promise<void>): Owner {
  const handles: LockHandle[] = [];
  const inScope = <T>(work: () => T) => handles.at(-1)?.run(work) ?? work();
  return {
    async lock(leaseTime) {
      handles.push(await inScope(() => lock.lock({ leaseTime })));
    },
    async tryLock(waitTime) {
      const handle = await inScope(() => lock.tryLock({ waitTime }));
      if (handle) handles.push(handle);
      return handle !== null;
    },
    untilWaiting,
    unlock: () => handles.pop()!.unlock(),
    holdCount: async () => inScope(() => lock.getHoldCount()),
    isLocked: () => lock.isLocked(),
    forceUnlock: () => lock.forceUnlock(),
  };
}
