// What the store's table has, read with no help from the library.
import type { PostgresServer } from './postgres.js';

export interface Row {
  readonly key: string;
  /** How long it is kept. -1 if for ever. */
  readonly ttlMs: number;
  /** The fields of its record that have something that has not lapsed. */
  readonly fields: string[];
}

interface Part {
  readonly expiresAt?: number;
  readonly permits?: number;
}

/** The rows that have not lapsed, of those whose keys contain `text`. */
export async function liveRows(database: Pick<PostgresServer, 'query'>, text = ''): Promise<Row[]> {
  const rows = await database.query(
    `SELECT key, value::text, now, nullif(extract(epoch FROM expires_at), 'infinity')::float8 * 1000 AS "expiresAt"
     FROM rlock_records, (SELECT extract(epoch FROM clock_timestamp())::float8 * 1000 AS now) AS clock
     WHERE strpos(key, $1) > 0 AND (expires_at > clock_timestamp() OR expires_at IS NULL)`,
    [text],
  );
  return rows.map(({ key, value, now, expiresAt }) => {
    const record = JSON.parse(value);
    const parts = (field: string): Part[] => [record[field] ?? []].flat();
    const isLive = (field: string): boolean =>
      // Permits end with their semaphore.
      parts(field).some(
        (it) =>
          (it.expiresAt ?? Infinity) > now &&
          (field !== 'holders' || !it.permits || isLive('count')),
      );
    return {
      key,
      ttlMs: expiresAt === null ? -1 : expiresAt - now,
      fields: Object.keys(record).filter(isLive),
    };
  });
}
