import { randomUUID } from 'node:crypto';
import type { LockStore, StoredRecord } from 'nestjs-rlock';
import type { Pool } from 'pg';

export const CREATE_TABLE = `CREATE TABLE locks (
  key text PRIMARY KEY,
  value text NOT NULL,
  version text NOT NULL,
  keep_until float8 NOT NULL
)`;

const NOW = 'extract(epoch FROM clock_timestamp())::float8 * 1000';

export class SqlStore implements LockStore {
  constructor(private readonly pool: Pool) {}

  async read(key: string): Promise<StoredRecord> {
    // The join gives a row, and so the time, even if the key has none.
    const { rows } = await this.pool.query(
      `SELECT value, version, ${NOW} AS now FROM (SELECT 1) AS one LEFT JOIN locks ON key = $1`,
      [key],
    );
    const { value, version, now } = rows[0];
    return value === null ? { now } : { value, version, now };
  }

  async write(
    key: string,
    version: unknown,
    value: string | undefined,
    keepMs: number,
  ): Promise<boolean> {
    if (value === undefined) {
      if (version === undefined) return (await this.read(key)).value === undefined;
      return this.changesRow('DELETE FROM locks WHERE key = $1 AND version = $2', [key, version]);
    }
    // A random version never comes back. One that counts from 1 would, after a delete.
    const row = [key, value, randomUUID(), keepMs];
    if (version === undefined) {
      return this.changesRow(
        `INSERT INTO locks VALUES ($1, $2, $3, ${NOW} + $4) ON CONFLICT DO NOTHING`,
        row,
      );
    }
    return this.changesRow(
      `UPDATE locks SET value = $2, version = $3, keep_until = ${NOW} + $4
       WHERE key = $1 AND version = $5`,
      [...row, version],
    );
  }

  /** Call this now and then, to keep the table small. Locks are right without it. */
  async removeOldRows(): Promise<void> {
    await this.pool.query(`DELETE FROM locks WHERE keep_until < ${NOW}`);
  }

  private async changesRow(sql: string, values: unknown[]): Promise<boolean> {
    return (await this.pool.query(sql, values)).rowCount === 1;
  }
}
