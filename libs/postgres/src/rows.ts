import { randomUUID } from 'node:crypto';
import type { LockStore, StoredRecord } from '../../core/src/index.js';
import { realClock } from '../../core/src/internal.js';
import { Batcher } from './batcher.js';
import type { Query } from './connections.js';
import { codeOf, type Database } from './database.js';
import { Losses } from './losses.js';
import { type Statements, WRITE_COLUMNS } from './statements.js';

/** Stands for the version of a row that another process has reserved. */
const RESERVED = 'reserved';
const RESERVED_PAUSE_MS = 2;
/** A value that is to be kept for longer is kept for ever. A timestamp could not hold every such time. */
const MAX_KEEP_MS = 1e13;
/** PostgreSQL has rolled the statement back because of another. */
const CONFLICT = /^40/;

type Written = Awaited<ReturnType<LockStore['write']>>;

interface Row {
  readonly value?: string | null;
  readonly version: string | null;
  readonly is_reserved?: 't' | 'f' | null;
  readonly now: string;
}

interface Write {
  readonly key: string;
  readonly version: StoredRecord['version'];
  readonly next: string;
  readonly value: string | undefined;
  readonly keep_ms: number | undefined;
  readonly wakes: boolean;
}

/** Reads and writes the table's rows, many to a statement. */
export class Rows {
  private readonly reads: Batcher<string, Row>;
  private readonly writes: Batcher<Write, Written>;
  private readonly losses = new Losses();

  constructor(
    private readonly database: Database,
    private readonly statements: Statements,
    timeoutMs: number,
  ) {
    const read = { name: 'rlock-read', text: statements.read };
    this.reads = new Batcher((keys) => database.query<Row>({ ...read, values: [keys] }), timeoutMs);
    this.writes = new Batcher((writes) => this.writeAll(writes), timeoutMs);
  }

  async read(key: string): Promise<StoredRecord> {
    const reserveMs = this.losses.reservationMs(key);
    const [reserved] = reserveMs
      ? await this.database.query<Row>({
          text: this.statements.reserve,
          values: [key, randomUUID(), reserveMs],
        })
      : [];
    const {
      value,
      version,
      is_reserved: isReserved,
      now,
    } = reserved ?? (await this.reads.add(key));
    return {
      value: value ?? undefined,
      version: isReserved === 't' ? RESERVED : (version ?? undefined),
      now: Number(now),
    };
  }

  async write(
    ...[key, version, value, keepMs, wakes]: Parameters<LockStore['write']>
  ): Promise<Written> {
    const sentAt = realClock.now();
    // A new version is random, so that none comes back after a failover.
    const write = {
      key,
      version,
      next: randomUUID(),
      value,
      keep_ms: keepMs > MAX_KEEP_MS ? undefined : keepMs,
      wakes,
    };
    const written =
      version === RESERVED
        ? await new Promise<false>((resolve) =>
            realClock.setTimeout(() => resolve(false), RESERVED_PAUSE_MS),
          )
        : await this.writes.add(write);
    // There was no row to delete. The statement has still shown that this user can write here.
    if (version === undefined && value === undefined)
      return (await this.reads.add(key)).value === null;
    if (written) this.losses.onWin(key);
    else this.losses.onLoss(key, sentAt);
    return written;
  }

  private queryOf(writes: readonly Write[]): Query {
    const write = writes[0]!;
    // A ping deletes nothing. This statement needs every right, so it shows that none is missing.
    if (writes.length > 1 || (write.version ?? write.value) === undefined) {
      const sorted = writes.toSorted((a, b) => (a.key < b.key ? -1 : 1));
      const values = WRITE_COLUMNS.map((column) => sorted.map((it) => it[column]));
      return { name: 'rlock-write-many', text: this.statements.writeMany, values };
    }
    // A statement for one write of a known kind takes the server a third less time.
    const kind =
      write.value === undefined ? 'delete' : write.version === undefined ? 'insert' : 'update';
    return {
      name: `rlock-${kind}`,
      text: this.statements[kind],
      values: WRITE_COLUMNS.map((it) => write[it]),
    };
  }

  private async writeAll(writes: readonly Write[]): Promise<Written[]> {
    const rows = await this.database
      .query<Row>(this.queryOf(writes))
      .catch((error: unknown) => (CONFLICT.test(codeOf(error)) ? [] : Promise.reject(error)));
    const written = new Set(rows.map(({ version }) => version));
    const now = Number(rows[0]?.now);
    return writes.map(
      ({ next, value }) =>
        written.has(next) && { version: value === undefined ? undefined : next, now },
    );
  }
}
