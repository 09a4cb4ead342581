import { FaultProxy, type Filter } from './fault-proxy.js';
import { RedisDecoder } from './redis-decoder.js';

export type { Filter, Hold } from './fault-proxy.js';
export type { Command, Role } from './proxy-link.js';

/** Matches the library's lock operations, and neither the handshake nor the start-up checks. */
export const scripts: Filter = {
  command: ({ name, args }) => /^EVAL(SHA)?$/.test(name) && !args[2]?.includes('rlock-check'),
};

/** A fault proxy in front of one Redis. */
export class RedisProxy extends FaultProxy {
  readonly operations = scripts;

  get url(): string {
    return `redis://${this.host}:${this.port}`;
  }

  /** Sends a RESP3 push to each connection that carries commands. */
  push(...items: (string | number)[]): void {
    const frames = items.map((it) => (typeof it === 'number' ? `:${it}\r\n` : `+${it}\r\n`));
    for (const link of this.linksOf('command')) link.push(`>${items.length}\r\n${frames.join('')}`);
  }

  protected decoderFor(connection: number): RedisDecoder {
    return new RedisDecoder(connection);
  }
}

/** Starts a proxy in front of `target`. It stops with the spec file at the latest. */
export async function startProxy(target: { host?: string; port: number }): Promise<RedisProxy> {
  const proxy = new RedisProxy({ host: target.host ?? '127.0.0.1', port: target.port });
  await proxy.listen();
  return proxy;
}
