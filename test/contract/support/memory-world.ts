import { LockClient } from '../../../libs/core/src/api/lock-client.js';
import { MemoryState } from '../../../libs/testing/src/memory/state.js';
import { MemoryStore } from '../../../libs/testing/src/memory/store.js';
import { type Options, type TestClient, testOptions } from '../../support/clients.js';
import type { World } from './world.js';

export class MemoryWorld implements World {
  private readonly state = new MemoryState();

  connect(options: Options): TestClient {
    const warnings: string[] = [];
    const all = { redis: 'memory', ...testOptions(options, warnings) };
    return Object.assign(new LockClient(all, () => new MemoryStore(this.state)), { warnings });
  }

  async erase(name: string): Promise<void> {
    for (const cell of this.cells(name)) cell.end(() => true);
  }

  async leftovers(name: string): Promise<string[]> {
    return this.cells(name)
      .filter(({ leases, queue, listeners }) => leases.size + queue.size + listeners.size > 0)
      .map((cell) => cell.name);
  }

  async postdateJob(name: string, ms: number): Promise<void> {
    const job = this.cells(name)[0]!.job!;
    for (const field of ['tick', 'since', 'queued'] as const) job[field] &&= job[field] + ms;
    for (const [tick, run] of job.runs)
      job.runs.set(tick, { ...run, startedAt: run.startedAt + ms, expiresAt: run.expiresAt + ms });
  }

  private cells(name: string) {
    return this.state.all().filter((cell) => cell.name.includes(name));
  }
}
