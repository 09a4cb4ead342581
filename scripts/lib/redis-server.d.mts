export interface RedisServerOptions {
  /** The server program. Default: `ensureRedis()`. */
  readonly bin?: string;
  /** Settings that win over ours, such as `['--requirepass', 'secret']`. */
  readonly args?: readonly string[] | ((port: number) => readonly string[]);
  /** Default: a free one. */
  readonly port?: number;
  /** Runs a Sentinel, with these lines as its configuration. */
  readonly sentinel?: readonly string[];
}

export interface RedisProcess {
  readonly host: string;
  readonly port: number;
  readonly url: string;
  readonly pid: number;
  readonly running: boolean;
  /** The end of the server's log. */
  log(): string;
  /** SIGSTOP: connections stay open and nothing answers. */
  freeze(): void;
  thaw(): void;
  /** SIGKILL. `restart` brings the server back. */
  kill(): Promise<void>;
  /** Kills the server if it runs, and starts it again on the same port with no data. */
  restart(extraArgs?: readonly string[]): Promise<void>;
  /** Ends the server for good and removes its folder. Safe to repeat. */
  stop(): Promise<void>;
}

/** Starts Redis on loopback, with no persistence. It cannot outlive this process. */
export function startRedisServer(options?: RedisServerOptions): Promise<RedisProcess>;
