import { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import pg from 'pg';
import type { PoolClient, PoolConfig } from 'pg';
import { ignore, realClock } from '../../core/src/internal.js';

/** Three for statements, and one to listen on. */
const MAX_CONNECTIONS = 4;

export interface Connection {
  readonly client: PoolClient;
  /** Behind a pooler the next statement may run in another session, so nothing is kept in one. */
  readonly isDirect: boolean;
  readonly pid: number;
}

export interface Query {
  /** A direct connection prepares the statement under this name. */
  readonly name?: string;
  readonly text: string;
  readonly values?: unknown[];
}

/** The store's own connections. The app's work cannot use them up, and its transactions are not on them. */
export class Connections {
  private readonly pool: pg.Pool;
  /** The server processes of connections that were dropped in mid-statement. */
  private abandoned: number[] = [];
  /** The pool forgets a connection that the server has refused, without closing its socket. */
  private readonly sockets = new Set<Duplex>();
  private readonly known = new WeakMap<PoolClient, Connection>();

  constructor(
    config: PoolConfig,
    private readonly timeoutMs: number,
  ) {
    this.pool = new pg.Pool({
      fallback_application_name: 'nestjs-rlock',
      keepAlive: true,
      ...config,
      stream: () => this.track(config.stream?.() ?? new Socket()),
      min: 1,
      max: MAX_CONNECTIONS,
      idleTimeoutMillis: 30_000,
      // Making a connection may take longer than a call waits, as when a server has to wake up.
      connectionTimeoutMillis: Math.max(timeoutMs, config.connectionTimeoutMillis ?? 0, 2000),
      query_timeout: timeoutMs,
      // The app may have changed how any type is parsed, so every value is read as text.
      types: { getTypeParser: () => String },
    });
    // A broken connection fails its statement too, or is dropped from the pool.
    this.pool.on('error', ignore).on('connect', (client) => client.on('error', ignore));
  }

  /** Every value comes as text, such as `'t'` for true. */
  async query<Row>({ name, text, values }: Query): Promise<Row[]> {
    const { client, isDirect, pid } = await this.take();
    try {
      const { rows } = await client.query({ name: isDirect ? name : undefined, text, values });
      client.release();
      return rows as Row[];
    } catch (error) {
      if (isDirect && !(error instanceof pg.DatabaseError)) this.abandoned.push(pid);
      // It may be silent, or lead to a server that has become a standby.
      client.release(true);
      throw error;
    }
  }

  /** The caller releases its client. */
  async take(): Promise<Connection> {
    const client = await this.pool.connect();
    try {
      return this.known.get(client) ?? (await this.setUp(client));
    } catch (error) {
      client.release(true);
      throw error;
    }
  }

  /** A silent server is not waited for, and does not keep the process alive. */
  async close(): Promise<void> {
    await new Promise<void>((resolve) => {
      const timer = realClock.setTimeout(resolve, this.timeoutMs);
      void this.pool
        .end()
        .catch(ignore)
        .then(() => (realClock.clearTimeout(timer), resolve()));
    });
    for (const socket of this.sockets) socket.destroy();
  }

  private track(socket: Duplex): Duplex {
    this.sockets.add(socket);
    return socket.once('close', () => this.sockets.delete(socket));
  }

  /**
   * A commit that waits for a standby outlasts every time limit, and keeps its server process. More of
   * them would use up the connections that the app needs.
   */
  private async checkAbandoned(client: PoolClient): Promise<void> {
    const asked = [...this.abandoned];
    const { rows } = await client.query<{ pid: string }>(
      `SELECT pid FROM pg_stat_activity WHERE pid = ANY ($1) AND state = 'active' AND pid <> pg_backend_pid()`,
      [asked],
    );
    const running = new Set(rows.map(({ pid }) => Number(pid)));
    this.abandoned = this.abandoned.filter((pid) => running.has(pid) || !asked.includes(pid));
    if (running.size >= MAX_CONNECTIONS)
      throw new Error(
        'earlier writes are still running, as they do while a synchronous standby is down',
      );
  }

  private async setUp(client: PoolClient): Promise<Connection> {
    if (this.abandoned.length > 0) await this.checkAbandoned(client);
    const { rows } = await client.query<{ pid: string }>('SELECT pg_backend_pid() AS pid');
    const pid = Number(rows[0]!.pid);
    // A pooler makes up the process id that it sends when a connection starts.
    const isDirect = pid === Reflect.get(client, 'processID');
    // The time limit ends statements that we have given up on, which would each keep a connection.
    // A plan that is made while the table is small must still be good when it has grown.
    if (isDirect) {
      await client.query(
        `SET statement_timeout = ${Math.ceil(this.timeoutMs)}; SET default_transaction_isolation = 'read committed';
         SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off; SET jit = off`,
      );
    }
    const connection = { client, isDirect, pid };
    this.known.set(client, connection);
    return connection;
  }
}
