export interface PostgresServerOptions {
  /** Arguments for `postgres`, such as `['-c', 'max_connections=200']`. */
  readonly args?: readonly string[];
}

export interface PostgresProcess {
  readonly host: string;
  readonly port: number;
  /** Connects as the superuser, with its password, to the database `postgres`. */
  readonly url: string;
  readonly pid: number;
  /** Ends the server and removes its data. Safe to repeat. */
  stop(): Promise<void>;
}

/** Starts an empty PostgreSQL on a free loopback port. It cannot outlive this process. */
export function startPostgresServer(options?: PostgresServerOptions): Promise<PostgresProcess>;
