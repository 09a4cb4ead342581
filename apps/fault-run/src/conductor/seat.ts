import { startProxy, type RedisProxy } from '../../../../test/support/proxy.js';
import { startWorker, type Worker } from '../../../../test/support/processes.js';
import type { Address } from '../connect.js';
import type { Journal } from '../history/journal.js';
import type { Order, Reply, WorkerSettings } from '../worker/protocol.js';

const WORKER = new URL('../worker/main.ts', import.meta.url);

/** A place for one worker process at a time, with a proxy of its own before each server. */
export class Seat {
  worker!: Worker<Reply, Order>;
  private generation = 0;

  private constructor(
    private readonly label: string,
    readonly proxies: readonly RedisProxy[],
    private readonly journal: Journal,
    private readonly settings: () => Omit<WorkerSettings, 'name'>,
  ) {}

  static async create(
    label: string,
    servers: readonly Address[],
    journal: Journal,
    settings: () => Omit<WorkerSettings, 'name'>,
  ): Promise<Seat> {
    const proxies = await Promise.all(servers.map((server) => startProxy(server)));
    for (const proxy of proxies) proxy.recording = false;
    return new Seat(label, proxies, journal, settings);
  }

  get name(): string {
    return `${this.label}.${this.generation}`;
  }

  /** Starts the next worker. */
  async fill(): Promise<void> {
    this.generation++;
    const routes = Object.fromEntries(
      this.proxies.map(({ target, host, port }) => [
        `${target.host}:${target.port}`,
        { host, port },
      ]),
    );
    const common = this.settings();
    const settings = { ...common, name: this.name, client: { ...common.client, routes } };
    this.worker = startWorker(WORKER, [JSON.stringify(settings satisfies WorkerSettings)]);
    await this.worker.next('started');
  }

  async kill(): Promise<void> {
    await this.worker.kill();
    this.journal.record({ type: 'killed', worker: this.name });
  }

  /** Resolves once each of the worker's callers has been served anew. */
  async served(): Promise<void> {
    this.worker.send({ type: 'watch' });
    await this.worker.next('served');
  }

  /** The grants since the last tally. */
  async tally(): Promise<number> {
    this.worker.send({ type: 'tally' });
    const reply = await this.worker.next('tally');
    return reply.grants;
  }

  async stopCalling(): Promise<void> {
    this.worker.send({ type: 'stop' });
    await this.worker.next('stopped');
  }

  async close(): Promise<void> {
    this.worker.send({ type: 'close' });
    const { code } = await this.worker.exited;
    this.journal.record({ type: 'exited', worker: this.name, code });
  }

  async dispose(): Promise<void> {
    if (this.generation > 0) await this.worker.stop();
    await Promise.all(this.proxies.map((proxy) => proxy.stop()));
  }
}
