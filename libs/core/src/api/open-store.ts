import type { Settings } from '../model/settings.js';
import type { Store } from '../model/store.js';
import { MemoryLockStore } from '../stores/records/memory-store.js';
import { RecordStore } from '../stores/records/record-store.js';
import { StoredRecords } from '../stores/records/stored-records.js';
import { RedisStore } from '../stores/redis/redis-store.js';
import type { Clock } from '../time/clock.js';

export type OpenStore = (settings: Settings, clock: Clock) => Store;

export const openGivenStore: OpenStore = (settings, clock) => {
  const { store } = settings;
  if (!store) return new RedisStore(settings, clock);
  const isInMemory = store instanceof MemoryLockStore;
  // Memory answers at once, and under fake timers a time limit could only pass by mistake.
  const records = new StoredRecords(store, settings, isInMemory ? Infinity : settings.commandTimeoutMs);
  return new RecordStore(records, settings, clock, isInMemory);
};
