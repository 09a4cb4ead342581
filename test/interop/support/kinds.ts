// The lock of each kind, in either language.
import type { LockClient, RLock } from 'nestjs-rlock/core';
import type { JavaObject } from './jvm.js';

export type Kind = 'reentrant' | 'fenced' | 'fair' | 'read' | 'write';

export function javaLock(redisson: JavaObject, kind: Kind, name: string): JavaObject {
  if (kind === 'read' || kind === 'write') {
    return redisson.get('getReadWriteLock', name).get(`${kind}Lock`);
  }
  return redisson.get(GETTERS[kind], name);
}

export function nodeLock(client: LockClient, kind: Kind, name: string): RLock {
  if (kind === 'read' || kind === 'write') return client.getReadWriteLock(name)[`${kind}Lock`]();
  return client[GETTERS[kind]](name);
}

const GETTERS = { reentrant: 'getLock', fenced: 'getFencedLock', fair: 'getFairLock' } as const;
