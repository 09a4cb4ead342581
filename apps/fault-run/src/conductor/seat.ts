import { setTimeout as sleep } from 'node:timers/promises';
import type { FaultProxy } from '../../../../test/support/fault-proxy.js';
import { startWorker, type Worker } from '../../../../test/support/processes.js';
import type { Address } from '../connect.js';
import type { Journal } from '../history/journal.js';
import type { Random } from '../random.js';
import type {
  Order,
  Reply,
  SeatSettings,
  TicketOffer,
  WorkerSettings,
} from '../worker/protocol.js';
import type { Backend } from './backend.js';
import { workerBundle } from './worker-bundle.js';

/** Each way. Asking for the primary takes several round trips, which must fit `commandTimeout`. */
const MAX_SLOW_LINK_MS = 40;
/** Far above `shutdownTimeout`, and the `commandTimeout` of the last releases. */
const MAX_SHUTDOWN_MS = 30_000;

/** The addresses that a worker connects to. */
export interface Network {
  readonly backend: Backend;
  /** Those that hold data. */
  readonly servers: readonly Address[];
  /** The proxy through which clients reach them, if they do not connect directly. */
  readonly gateway?: Address;
  /**
   * Where the gateway leads at first, if a failover re-points it. Each worker's proxy then takes
   * the gateway's place, so that the workers can follow at different times.
   */
  readonly firstTarget?: Address;
  /** Those that each worker reaches over a slow link. */
  readonly distant?: readonly Address[];
}

/** A place for one worker process at a time, with a proxy of its own before each server. */
export class Seat {
  worker!: Worker<Reply, Order>;
  onTicket: (offer: TicketOffer) => void = () => {};
  private generation = 0;
  private freezes = 0;
  /** Taken at the start, because a failover may change a proxy's target. */
  private readonly routes: Record<'proxied' | 'direct', Record<string, Address>>;

  private constructor(
    private readonly label: string,
    /** Those that faults strike. */
    readonly proxies: readonly FaultProxy[],
    /** To the deployment's `distant` servers. */
    readonly slowLinks: readonly FaultProxy[],
    private readonly journal: Journal,
    private readonly settings: () => SeatSettings,
  ) {
    this.routes = {
      proxied: routesThrough([...proxies, ...slowLinks]),
      direct: routesThrough(slowLinks),
    };
  }

  static async create(
    label: string,
    { backend, servers, gateway, firstTarget, distant = [] }: Network,
    random: Random,
    journal: Journal,
    settings: () => SeatSettings,
  ): Promise<Seat> {
    const proxies = await proxiesBefore(backend, gateway ? [gateway] : servers);
    const slowLinks = await proxiesBefore(backend, distant);
    for (const link of slowLinks) link.delay(random.between(5, MAX_SLOW_LINK_MS));
    const seat = new Seat(label, proxies, slowLinks, journal, settings);
    if (firstTarget) seat.repoint(firstTarget);
    return seat;
  }

  get name(): string {
    return `${this.label}.${this.generation}`;
  }

  /** Starts the next worker. */
  async fill(): Promise<void> {
    const { client, clientCount, usesIoredis5, ...common } = this.settings();
    const program = await workerBundle(usesIoredis5 ? 'ioredis5' : 'ioredis');
    this.generation++;
    // A proxy accepts a connection for a dead server, which would refuse it. ioredis takes another
    // path in each case, so every second client goes to the servers directly.
    const clients = Array.from({ length: clientCount }, (_, index) => ({
      ...client,
      routes: index % 2 === 0 ? this.routes.proxied : this.routes.direct,
    }));
    const settings = { ...common, name: this.name, clients };
    this.worker = startWorker(program, [JSON.stringify(settings satisfies WorkerSettings)]);
    await this.worker.next('started');
    // It rejects when the worker exits.
    this.relayTickets(this.worker).catch(() => {});
  }

  /** Gives the way to thaw it. Of freezes that overlap, the last to end does so. */
  freeze(): () => void {
    const { worker } = this;
    this.freezes++;
    worker.freeze();
    return () => {
      if (--this.freezes === 0) worker.thaw();
    };
  }

  /** New connections to the gateway lead there. Open ones stay where they are. */
  repoint(target: Address): void {
    for (const proxy of this.proxies) proxy.target = target;
  }

  async kill(): Promise<void> {
    await this.worker.kill();
    this.journal.record({ type: 'killed', worker: this.name });
  }

  /** Resolves once each of the worker's callers has been served anew, and each of its clients. */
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

  close(): Promise<void> {
    return this.exitBy({ type: 'close' });
  }

  /** In mid-run. A worker that does not exit is killed, which its exit code tells the checker. */
  async shutDown(withinMs: number): Promise<void> {
    const exited = this.exitBy({ type: 'shutDown', withinMs });
    const isStuck = await Promise.race([exited, sleep(MAX_SHUTDOWN_MS, true, { ref: false })]);
    if (isStuck) await this.worker.kill();
    await exited;
  }

  async dispose(): Promise<void> {
    if (this.generation > 0) await this.worker.stop();
    await Promise.all([...this.proxies, ...this.slowLinks].map((proxy) => proxy.stop()));
  }

  private async exitBy(order: Order): Promise<void> {
    this.worker.send(order);
    const { code } = await this.worker.exited;
    this.journal.record({ type: 'exited', worker: this.name, code });
  }

  private async relayTickets(worker: Worker<Reply, Order>): Promise<never> {
    for (;;) this.onTicket(await worker.next('ticket'));
  }
}

function routesThrough(proxies: readonly FaultProxy[]): Record<string, Address> {
  return Object.fromEntries(
    proxies.map(({ target, host, port }) => [`${target.host}:${target.port}`, { host, port }]),
  );
}

async function proxiesBefore(backend: Backend, servers: readonly Address[]): Promise<FaultProxy[]> {
  const proxies = await Promise.all(servers.map((server) => backend.startProxy(server)));
  for (const proxy of proxies) proxy.recording = false;
  return proxies;
}
