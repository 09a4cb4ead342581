import type { RedisOptions } from 'ioredis';
import { LockUsageError } from '../../../model/errors.js';
import { readCount } from '../../../model/numbers.js';
import { optionsInUrl } from './driver/internals.js';

const WHAT_TO_PASS = 'a URL, ioredis options or an ioredis client';

/** The options that a URL's query may set, beside those that say where and who. */
const QUERY = {
  texts: ['connectionName', 'clientInfoTag', 'maintNotifications'],
  flags: ['enableReadyCheck', 'disableClientInfo', 'noDelay'],
  counts: ['connectTimeout', 'socketTimeout', 'keepAlive', 'maxRetriesPerRequest', 'protocol'],
};

/** Refuses whatever ioredis would take for empty options, and so for `localhost:6379`. */
export function readRedisOptions(option: string, source: unknown): RedisOptions {
  if (typeof source === 'string') return parseUrl(option, source);
  if (typeof source !== 'object' || source === null || Array.isArray(source)) {
    throw new LockUsageError(`${option} must be ${WHAT_TO_PASS}`);
  }
  if ('then' in source) {
    throw new LockUsageError(`${option} is a promise. Await it, and pass ${WHAT_TO_PASS}.`);
  }
  if ('sendCommand' in source || 'get' in source) {
    throw new LockUsageError(
      `${option} is a client of another library, such as node-redis or ioredis-mock. ` +
        `Pass ${WHAT_TO_PASS}. For tests without Redis there is nestjs-rlock/testing.`,
    );
  }
  if ('url' in source) {
    throw new LockUsageError(`ioredis options have no url. Give the URL itself as ${option}.`);
  }
  // Options that are shared with node-redis may have both, and then ioredis knows where to go.
  if ('socket' in source && !['host', 'path', 'sentinels'].some((name) => name in source)) {
    throw new LockUsageError(
      `${option}.socket is an option of node-redis. Pass { host, port, tls }, or a URL.`,
    );
  }
  return source;
}

function parseUrl(option: string, text: string): RedisOptions {
  const url = text.trim();
  // The URL is never shown: it may hold a password.
  const refusal = new LockUsageError(
    `${option} must be a URL such as redis://user:password@host:6379/0, or rediss:// for TLS, ` +
      'with any special characters in the password percent-encoded',
  );
  if (!/^(rediss?:\/\/[^\s#]+|\/[^/].*|[\w.-]+(:\d+)?)$/.test(url)) throw refusal;
  let options: RedisOptions;
  try {
    options = optionsInUrl(url);
  } catch {
    throw refusal;
  }
  const { host, port, path, username, password, db, tls, family, keyPrefix } = options;
  const query = readQuery(option, new URLSearchParams(/\?.*/.exec(url)?.[0]));
  return { host, port, path, username, password, db, tls, family, keyPrefix, ...query };
}

/** ioredis would leave each value a string, and take "false" for true. */
function readQuery(option: string, query: URLSearchParams): RedisOptions {
  const options: Record<string, unknown> = {};
  for (const [name, value] of query) {
    const subject = `${name} in the URL of ${option}`;
    if (QUERY.texts.includes(name)) options[name] = value;
    if (QUERY.counts.includes(name)) options[name] = readCount(subject, value, { min: 0 });
    if (!QUERY.flags.includes(name)) continue;
    if (!/^(true|false|1|0)$/i.test(value))
      throw new LockUsageError(`${subject} must be true or false`);
    options[name] = /^(true|1)$/i.test(value);
  }
  return options;
}
