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
  readonly running: boolean;
  /** The end of what it has logged since it last started. */
  log(): string;
  /** SIGSTOP, for each of its processes. */
  freeze(): void;
  thaw(): void;
  /** A crash: SIGKILL, for each of its processes. The data stays. */
  kill(): Promise<void>;
  /** Kills it if it is running, and starts it on the same port and data. */
  restart(): Promise<void>;
  /** Ends the server and removes its data. Safe to repeat. */
  stop(): Promise<void>;
}

/** Starts an empty PostgreSQL on a free loopback port. It cannot outlive this process. */
export function startPostgresServer(options?: PostgresServerOptions): Promise<PostgresProcess>;

/** The user for a server that refuses to run as root, or `undefined` if this process is not root. */
export function unprivilegedUser(): Promise<{ uid: number; gid: number } | undefined>;
