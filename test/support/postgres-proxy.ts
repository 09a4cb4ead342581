import { FaultProxy, type Filter } from './fault-proxy.js';
import { PostgresDecoder } from './postgres-decoder.js';
import { atPort } from './postgres.js';

/** Matches the store's writes of records. Of their replies, only those that say it was written. */
export const writes: Filter = {
  command: ({ args }) => args.length > 1 && /\b(INSERT|UPDATE|DELETE)\b/i.test(args[0]!),
  hadEffect: true,
};

/** A fault proxy in front of one PostgreSQL or PgBouncer. */
export class PostgresProxy extends FaultProxy {
  readonly operations = writes;

  constructor(private readonly targetUrl: string) {
    const { hostname, port } = new URL(targetUrl);
    super({ host: hostname, port: Number(port) });
  }

  get url(): string {
    return atPort(this.targetUrl, this.port);
  }

  protected decoderFor(connection: number): PostgresDecoder {
    return new PostgresDecoder(connection);
  }
}

/** Starts a proxy in front of the server at `url`. It stops with the spec file at the latest. */
export async function startPostgresProxy({ url }: { url: string }): Promise<PostgresProxy> {
  const proxy = new PostgresProxy(url);
  await proxy.listen();
  return proxy;
}
