import { postgresSchema } from 'nestjs-rlock/postgres';
import type { Options, TestClient } from '../../support/clients.js';
import { connectToPostgres } from '../../support/postgres-clients.js';
import { startPostgresProxy } from '../../support/postgres-proxy.js';
import { liveRows } from '../../support/postgres-rows.js';
import { type PostgresServer, startPostgres } from '../../support/postgres.js';
import { postdate } from './memory-world.js';
import type { NetworkWorld } from './world.js';

/** The fields of a record that show a holder or a waiter. */
const IN_USE = ['holders', 'places', 'reservation', 'waits'];

export class PostgresWorld implements NetworkWorld {
  private constructor(
    private readonly server: PostgresServer,
    private readonly entrance: { readonly url: string },
  ) {}

  /** Clients connect to what `startPooler` puts before the server, if it is given. */
  static async start(startPooler?: (server: PostgresServer) => Promise<{ url: string }>) {
    // Two dozen cases run at once, and each of their replicas has a store of its own.
    const server = await startPostgres({ args: ['-c', 'max_connections=500'] });
    // Some cases never write, and the table is searched for their leftovers too.
    await server.query(postgresSchema());
    return new PostgresWorld(server, (await startPooler?.(server)) ?? server);
  }

  get address() {
    return { postgres: this.entrance.url };
  }

  connect(options: Options): TestClient {
    return this.connectTo(this.entrance.url, options);
  }

  async connectByProxy(options: Options) {
    const proxy = await startPostgresProxy(this.entrance);
    return { locks: this.connectTo(proxy.url, options), proxies: [proxy] };
  }

  async erase(name: string): Promise<void> {
    await this.server.query('DELETE FROM rlock_records WHERE strpos(key, $1) > 0', [name]);
  }

  async leftovers(name: string): Promise<string[]> {
    return (await liveRows(this.server, name)).flatMap(({ key, fields }) =>
      fields.filter((field) => IN_USE.includes(field)).map((field) => `${field} of ${key}`),
    );
  }

  async postdateJob(name: string, ms: number): Promise<void> {
    const [{ key, value }] = await this.server.query(
      'SELECT key, value::text FROM rlock_records WHERE strpos(key, $1) > 0',
      [name],
    );
    const record = JSON.parse(value);
    postdate(record.job, ms);
    await this.server.query(
      'UPDATE rlock_records SET value = $2, version = gen_random_uuid() WHERE key = $1',
      [key, JSON.stringify(record)],
    );
  }

  /** Cases look at a client's warnings, and behind a pooler every client that waits has this one. */
  private connectTo(url: string, options: Options): TestClient {
    const warn = (message: string): void => {
      const isExpected = this.entrance !== this.server && message.includes('behind a pooler');
      if (!isExpected) locks.warnings.push(message);
    };
    const locks = connectToPostgres(url, { logger: { warn }, ...options });
    return locks;
  }
}
