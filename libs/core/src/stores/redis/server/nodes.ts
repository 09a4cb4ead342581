import { LockUsageError } from '../../../model/errors.js';
import type { Settings } from '../../../model/settings.js';
import { addressOf, type Connection } from './connection.js';
import { type Client, isCluster } from './driver/internals.js';
import { Server } from './server.js';
import { tally } from './quorum.js';

/** The independent servers of RedLock. One that counted twice could outvote the rest. */
export class Nodes {
  readonly servers: readonly Server[];
  readonly majority: number;

  constructor(connections: readonly Connection[], settings: Settings) {
    refuseDuplicates(
      connections.map(({ client }) => (isCluster(client) ? client : hostOf(client))),
    );
    // A number of replicas is about the main server. A node's own are found out, unless it is 0.
    const replicas = settings.replicas?.count === 0 ? settings.replicas : undefined;
    this.servers = connections.map((it) => new Server(it, { ...settings, replicas }));
    this.majority = Math.floor(connections.length / 2) + 1;
  }

  /** Catches two addresses of one server, once both have said who they are. */
  checkDistinct(): void {
    refuseDuplicates(this.servers.map((server) => server.runId ?? server));
  }

  async ping(): Promise<void> {
    if (this.servers.length === 0) return;
    const pings = this.servers.map((server) => server.ping());
    await tally(pings, { quorum: this.majority, refusals: this.majority }, () => true);
  }
}

function hostOf(client: Client): string {
  const address = addressOf(client).toLowerCase();
  return address.replace(/^(localhost|::1):/, '127.0.0.1:');
}

function refuseDuplicates(identities: readonly unknown[]): void {
  identities.forEach((identity, position) => {
    const first = identities.indexOf(identity);
    if (first === position) return;
    throw new LockUsageError(
      `nodes[${first}] and nodes[${position}] are the same Redis server. RedLock needs independent ones.`,
    );
  });
}
