import { LockUsageError } from '../../core/src/index.js';
import { messageOf, NoEffectError } from '../../core/src/internal.js';
import type { Connections, Query } from './connections.js';
import type { Table } from './options.js';

const UNDEFINED_TABLE = '42P01';
const INSUFFICIENT_PRIVILEGE = '42501';
/** No rights, no such schema, or a table of this name with other columns. */
const BAD_SET_UP = /^(42|3F)/;
/** Another replica has just made the table. */
const DUPLICATE = /^(42P07|42710|23505)$/;
/** Wrong credentials, or no such database. */
const NO_ACCESS = /^(28|3D)/;

export function codeOf(error: unknown): string {
  return String((error as { code?: unknown } | undefined)?.code);
}

/** Runs statements on the table. It makes the table if need be, and explains what a retry cannot mend. */
export class Database {
  private creating: Promise<unknown> | undefined;

  constructor(
    private readonly connections: Connections,
    private readonly table: Table,
    /** Nothing if the table must not be made here. */
    private readonly createStatement: string | undefined,
  ) {}

  async query<Row>(query: Query): Promise<Row[]> {
    try {
      return await this.connections.query<Row>(query).catch(async (error: unknown) => {
        if (codeOf(error) !== UNDEFINED_TABLE || !this.createStatement) throw error;
        await (this.creating ??= this.create(this.createStatement));
        return this.connections.query<Row>(query);
      });
    } catch (error) {
      throw this.explain(error);
    }
  }

  private async create(text: string): Promise<void> {
    try {
      await this.connections.query({ text });
    } catch (error) {
      if (!DUPLICATE.test(codeOf(error))) throw error;
    } finally {
      this.creating = undefined;
    }
  }

  private explain(error: unknown): unknown {
    const code = codeOf(error);
    // A refused connection to `localhost` is several errors in one, with no message of its own.
    const reason = messageOf(error) || code;
    if (NO_ACCESS.test(code))
      return new NoEffectError(`PostgreSQL refuses the connection: ${reason}`);
    if (!BAD_SET_UP.test(code)) return Object.assign(new Error(`PostgreSQL: ${reason}`), { code });
    const advice =
      code === INSUFFICIENT_PRIVILEGE
        ? 'Grant this user SELECT, INSERT, UPDATE and DELETE on it. If it is missing, create it with the SQL from postgresSchema().'
        : 'Check the table option, or create it with the SQL from postgresSchema().';
    return new LockUsageError(
      `The PostgreSQL table ${this.table.quoted} cannot be used: ${reason}. ${advice}`,
    );
  }
}
