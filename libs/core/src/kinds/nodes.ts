import { LockUsageError } from '../model/errors.js';
import type { Settings } from '../model/settings.js';
import { addressOf, isCluster } from '../redis/connection.js';
import type { Connection } from '../redis/connection.js';
import { Server } from '../redis/server.js';
import { poll } from './poll.js';

/** The independent servers of RedLock. One that counted twice could outvote the rest. */
export class Nodes {
  readonly servers: readonly Server[];
  readonly majority: number;

  constructor(connections: readonly Connection[], settings: Settings) {
    const addresses = connections.map(({ client }) =>
      isCluster(client)
        ? client
        : addressOf(client)
            .toLowerCase()
            .replace(/^(localhost|::1):/, '127.0.0.1:'),
    );
    refuseTwins(addresses);
    // Each node stands alone, so `replicas` is about the main server only.
    this.servers = connections.map((it) => new Server(it, { ...settings, replicas: undefined }));
    this.majority = Math.floor(connections.length / 2) + 1;
  }

  /** Catches two addresses of one server, once both have said who they are. */
  checkDistinct(): void {
    refuseTwins(this.servers.map((server) => server.runId ?? server));
  }

  async ping(): Promise<void> {
    if (this.servers.length === 0) return;
    await poll(
      this.servers.map((server) => server.ping()),
      { quorum: this.majority, refusals: this.majority },
      () => true,
    );
  }
}

function refuseTwins(identities: readonly unknown[]): void {
  identities.forEach((identity, position) => {
    const first = identities.indexOf(identity);
    if (first === position) return;
    throw new LockUsageError(
      `nodes[${first}] and nodes[${position}] are the same Redis server. RedLock needs independent ones.`,
    );
  });
}
