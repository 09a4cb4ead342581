import { createLockClient } from 'nestjs-rlock/core';
import { MemoryLockStore } from 'nestjs-rlock/testing';
import { decodeValue, withoutLapsed } from '../../../libs/core/src/internal.js';
import { type Options, type TestClient, testOptions } from '../../support/clients.js';
import type { World } from './world.js';

export class MemoryWorld implements World {
  private readonly store = new MemoryLockStore();

  constructor() {
    // It warns only once, and the cases look at each client's warnings.
    this.store.open({ logger: { warn() {} }, commandTimeoutMs: 0 });
  }

  connect(options: Options): TestClient {
    const warnings: string[] = [];
    const locks = createLockClient({ store: this.store, ...testOptions(options, warnings) });
    return Object.assign(locks, { warnings });
  }

  async erase(name: string): Promise<void> {
    for (const { key, version } of this.recordsOf(name))
      await this.store.write(key, version, undefined, 0, false);
  }

  async leftovers(name: string): Promise<string[]> {
    const held = this.recordsOf(name).filter(({ key, value, now }) => {
      const { holders, places, reservation } = withoutLapsed(decodeValue(key, value).record, now);
      return holders.length + places.length > 0 || reservation;
    });
    const watched = [...this.store['watchers']['byKey'].keys()].filter((it) => it.includes(name));
    return [...held.map(({ key }) => key), ...watched];
  }

  async postdateJob(name: string, ms: number): Promise<void> {
    const { key, version, record } = this.recordsOf(name)[0]!;
    postdate(record.job, ms);
    await this.store.write(key, version, JSON.stringify(record), Infinity, false);
  }

  private recordsOf(name: string) {
    const keys = this.store.keys().filter((key) => key.includes(name));
    return keys.map((key) => {
      const stored = this.store.peek(key);
      return { key, ...stored, record: JSON.parse(stored.value!) };
    });
  }
}

/** Moves every time of a stored job on. */
export function postdate(job: any, ms: number): void {
  for (const field of ['tick', 'since', 'queued']) job[field] &&= job[field] + ms;
  for (const run of job.runs) {
    run.startedAt += ms;
    run.expiresAt += ms;
  }
}
