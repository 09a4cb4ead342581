import { Logger, type OnApplicationShutdown } from '@nestjs/common';
import { Pool, type QueryResultRow } from 'pg';
import { migrate } from './migrations.js';

/**
 * PostgreSQL, one statement to a transaction. No row stays locked between two round trips, so a
 * replica that freezes cannot hold up the others inside the database.
 */
export class Database implements OnApplicationShutdown {
  private readonly statementNames = new Map<string, string>();

  private constructor(
    private readonly pool: Pool,
    /** Tells this database's Redis keys from those of any other that shares the server. */
    readonly shopId: string,
  ) {}

  static async open(url: string): Promise<Database> {
    const pool = new Pool({ connectionString: url, max: 5, connectionTimeoutMillis: 30_000 });
    pool.on('error', (error) => Logger.warn(error.message, Database.name));
    await migrate(pool);
    const { rows } = await pool.query<{ id: string }>('SELECT id FROM flash_sale.shop');
    return new Database(pool, rows[0]!.id);
  }

  async all<Row extends QueryResultRow>(text: string, values: unknown[] = []): Promise<Row[]> {
    // A named statement is planned once for each connection, not once for each order.
    const name = this.statementNames.get(text) ?? `s${this.statementNames.size}`;
    this.statementNames.set(text, name);
    return (await this.pool.query<Row>({ name, text, values })).rows;
  }

  async first<Row extends QueryResultRow>(
    text: string,
    values?: unknown[],
  ): Promise<Row | undefined> {
    return (await this.all<Row>(text, values))[0];
  }

  onApplicationShutdown(): Promise<void> {
    return this.pool.end();
  }
}
