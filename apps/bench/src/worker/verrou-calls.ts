import type { Client, LockedCall } from './client.js';
import { importPeer } from './peer-package.js';

const { LockFactory } = await importPeer<{
  LockFactory: new (
    store: object,
    options: object,
  ) => { createLock(name: string): { run: LockedCall } };
}>('@verrou/core');

/** How Verrou is called, on any of its stores. */
export function verrouCalls(store: object, retryDelayMs?: number): Omit<Client, 'close'> {
  const locks = new LockFactory(store, { retry: { delay: retryDelayMs } });
  return { lock: (name) => (work) => locks.createLock(name).run(work), stranding: true };
}
