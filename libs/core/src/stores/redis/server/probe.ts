import type { Redis, RedisOptions } from 'ioredis';
import { isReplyError } from './driver/failures.js';
import { BARE_HANDSHAKE } from './driver/internals.js';
import { safeText } from './errors.js';
import type { Answer } from './questions.js';
import type { SideConnections } from './side-connections.js';

/**
 * Asks what a server may refuse, on a connection of its own, because twemproxy closes one that sends
 * a command it does not know. Nothing is sent twice, and the next question opens a new connection.
 */
export class Probe implements Disposable {
  private redis: Redis | undefined;

  constructor(
    private readonly sides: Pick<SideConnections, 'open'>,
    private readonly like: Redis,
    readonly timeoutMs: number,
    private readonly overrides?: RedisOptions,
  ) {}

  get connection(): Redis {
    if (this.redis && this.redis.status !== 'end') return this.redis;
    const options = { ...BARE_HANDSHAKE, ...this.overrides };
    return (this.redis = this.sides.open(this.like, this.timeoutMs, options));
  }

  /** Every failure is a `refusal`. One that the server did not send is a `connectionError` too. */
  async ask(name: string, ...args: string[]): Promise<Answer> {
    try {
      return { reply: await this.connection.call(name, args) };
    } catch (error) {
      const refusal = safeText(error).replace(/\.$/, '');
      return isReplyError(error) ? { refusal } : { refusal, connectionError: refusal };
    }
  }

  /** A proxy sends a script to the server that has `key`, whatever commands are in it. */
  runScript(lua: string, key: string, ...args: string[]): Promise<Answer> {
    return this.ask('eval', lua, '1', key, ...args);
  }

  /** One more connection to the same address. */
  another(): Probe {
    return new Probe(this.sides, this.like, this.timeoutMs, this.overrides);
  }

  [Symbol.dispose](): void {
    if (this.redis?.status !== 'end') this.redis?.disconnect();
  }
}

/**
 * Asks one question, and tells a refusal from a server that is down. To lose two connections in a
 * row, each just after a PONG, counts as a refusal.
 */
export async function askAside(
  sides: Pick<SideConnections, 'open'>,
  like: Redis,
  name: string,
  args: string[],
  timeoutMs: number,
  overrides?: RedisOptions,
): Promise<Answer> {
  for (let attempt = 0; attempt < 2; attempt++) {
    const probe = new Probe(sides, like, timeoutMs, { db: 0, ...overrides });
    // ioredis 5 sends the PING behind an AUTH that may fail, and the PING's error then hides why.
    let handshakeError: string | undefined;
    probe.connection.once('error', (error: unknown) => (handshakeError = safeText(error)));
    const { refusal } = await probe.ask('ping');
    const answer = refusal === undefined ? await probe.ask(name, ...args) : undefined;
    probe[Symbol.dispose]();
    if (!answer) return { connectionError: handshakeError ?? refusal };
    if (answer.connectionError === undefined) return answer;
  }
  return { refusal: `unsupported command '${name}'` };
}
