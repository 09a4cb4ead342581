import { parseArgs } from 'node:util';
import { installFromCondaForge } from './redis-binary.mjs';
import { countsOf, vitest } from './vitest.mjs';

const SERVERS = {
  'redis-6.2': 'redis-server=6.2',
  'redis-7': 'redis-server=7',
  'redis-8': 'redis-server=8',
  valkey: 'valkey-server',
};
const CLIENTS = ['6', '5'];

/** The contract and topology specs on each server, with each major version of ioredis. */
export async function matrix(args) {
  const choice = { type: 'string', multiple: true };
  const options = { server: choice, ioredis: choice };
  const { values, positionals } = parseArgs({ args, options, allowPositionals: true });
  const specs = positionals.length > 0 ? positionals : ['test/contract', 'test/topology'];
  const clients = chosen('--ioredis', values.ioredis, CLIENTS);
  const rows = [];
  for (const server of chosen('--server', values.server, Object.keys(SERVERS))) {
    const REDIS_SERVER_BIN = await installFromCondaForge(SERVERS[server], server);
    for (const ioredis of clients) {
      const report = `${server}-ioredis-${ioredis}`;
      const code = await vitest(report, specs, { REDIS_SERVER_BIN, IOREDIS_MAJOR: ioredis });
      rows.push({ server, ioredis, result: countsOf([report]), code });
    }
  }
  console.table(rows);
  return rows.every(({ code }) => code === 0) ? 0 : 1;
}

function chosen(flag, given, known) {
  if (given?.some((it) => !known.includes(it))) {
    throw new Error(`${flag} must be one of ${known.join(', ')}.`);
  }
  return given ?? known;
}
