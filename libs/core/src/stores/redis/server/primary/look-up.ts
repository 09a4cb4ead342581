import { setTimeout as sleep } from 'node:timers/promises';
import type { Redis, RedisOptions } from 'ioredis';
import { askAside } from '../probe.js';
import type { Answer } from '../questions.js';
import type { SideConnections } from '../side-connections.js';
import { parseInfo } from './info.js';

/** A Sentinel that is down must not make the pause much longer. */
const SENTINEL_TIMEOUT_MS = 500;

/** `unknown`: nobody could say, or a failover is under way. */
export type Standing = 'primary' | 'replaced' | 'unknown';

/**
 * Finds out whether the server with this run id is still the primary. An open connection stays with
 * a replaced one, while a new connection follows the Sentinels, the DNS name or the proxy.
 */
export async function lookUpPrimary(
  sides: SideConnections,
  like: Redis,
  runId: string | undefined,
  timeoutMs: number,
): Promise<Standing> {
  const [{ reply }, isInDoubt] = await Promise.all([
    askAside(sides, like, 'info', [], timeoutMs),
    sentinelsAreInDoubt(sides, like),
  ]);
  if (typeof reply !== 'string') return 'unknown';
  if (parseInfo(reply).runId !== runId) return 'replaced';
  return isInDoubt ? 'unknown' : 'primary';
}

/** Sentinels that are cut off from their majority go on naming a primary that it has replaced. */
async function sentinelsAreInDoubt(sides: SideConnections, like: Redis): Promise<boolean> {
  const { sentinels, name = '', sentinelUsername, sentinelPassword, sentinelTLS } = like.options;
  const access = { username: sentinelUsername, password: sentinelPassword, tls: sentinelTLS };
  const askEach = (question: string): Promise<Answer[]> =>
    Promise.all(
      (sentinels ?? []).map(({ host, port = 26_379 }) => {
        const to: RedisOptions = { ...access, sentinels: undefined, host, port };
        return Promise.race([
          askAside(sides, like, 'sentinel', [question, name], SENTINEL_TIMEOUT_MS, to),
          sleep(SENTINEL_TIMEOUT_MS, {}, { ref: false }),
        ]);
      }),
    );
  const [states, quorums] = await Promise.all([askEach('master'), askEach('ckquorum')]);
  if (states.some(({ reply }) => /failover_in_progress/.test(String(reply)))) return true;
  const lacksQuorum = quorums.some(({ refusal }) => refusal?.startsWith('NOQUORUM'));
  return lacksQuorum && quorums.every(({ reply }) => reply === undefined);
}
