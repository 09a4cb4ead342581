// The tests on other servers, and on the newest releases of what `npm test` pins.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { parseArgs } from 'node:util';
import { removeOnExit } from './children.mjs';
import { succeeds } from './commands.mjs';
import { installFromCondaForge } from './conda.mjs';
import { lockedVersion, makeNewestCopy } from './newest-copy.mjs';
import { serverIn } from './redis-binary.mjs';
import { countsOf, failuresOf, MAIN_PROJECTS, vitest } from './vitest.mjs';

const SERVERS = {
  'redis-6.2': 'redis-server=6.2',
  'redis-7': 'redis-server=7',
  'redis-8': 'redis-server=8',
  valkey: 'valkey-server',
};
const CLIENTS = { 5: 'ioredis5', 6: 'ioredis' };
const SERVER_SPECS = ['test/contract', 'test/topology'];

/** This row has the newest of everything, Node included, and runs every folder. */
const isNewest = ({ server, ioredis }) => server === 'valkey' && ioredis === '6';

/** Runs each server with each major version of ioredis. Gives the exit code. */
export async function matrix(args) {
  const choice = { type: 'string', multiple: true };
  const options = { server: choice, ioredis: choice };
  const { values, positionals } = parseArgs({ args, options, allowPositionals: true });
  const servers = chosen('--server', values.server, Object.keys(SERVERS));
  const clients = chosen('--ioredis', values.ioredis, Object.keys(CLIENTS));
  const rows = servers.flatMap((server) => clients.map((ioredis) => ({ server, ioredis })));

  // Nothing is kept between runs, since what was the newest then may not be now.
  const scratch = fs.mkdtempSync(join(tmpdir(), 'rlock-matrix-'));
  removeOnExit(scratch);
  const copy = join(scratch, 'checkout');
  const nodeBin = await installNewestNode(scratch);
  const newest = { node: join(nodeBin, 'node'), PATH: nodeBin + delimiter + process.env.PATH };
  const current = { node: process.execPath, PATH: process.env.PATH };
  // On the newest Node, since npm passes over a release whose `engines` leave out the running one.
  await makeNewestCopy(copy, { ...process.env, PATH: newest.PATH });

  const results = [];
  for (const row of rows) {
    const specs = positionals.length > 0 || isNewest(row) ? positionals : SERVER_SPECS;
    const prefix = await installFromCondaForge(SERVERS[row.server], join(scratch, row.server));
    const programs = { server: serverIn(prefix), ...(isNewest(row) ? newest : current) };
    results.push(await runRow({ ...row, specs }, copy, programs));
  }
  console.log(failuresOf(rows.map(reportOf)).join('\n\n'));
  console.log(`Nest ${nestVersions(copy).join(', ')}`);
  console.table(results);
  return results.every(({ code }) => code === 0) ? 0 : 1;
}

/** Gives a folder with Node's programs alone. The package's others, like `openssl`, fail once moved. */
async function installNewestNode(scratch) {
  const prefix = await installFromCondaForge('nodejs', join(scratch, 'node'));
  const bin = join(scratch, 'bin');
  fs.mkdirSync(bin);
  for (const name of ['node', 'npm', 'npx']) {
    fs.symlinkSync(join(prefix, 'bin', name), join(bin, name));
  }
  return bin;
}

async function runRow(row, copy, { server, node, PATH }) {
  const env = { REDIS_SERVER_BIN: server, IOREDIS_MAJOR: row.ioredis, FULL_RUN: '1', PATH };
  const build = { cwd: copy, env: { ...process.env, ...env } };
  if (!(await succeeds(node, ['scripts/build-for-tests.mjs'], build))) {
    throw new Error('The build failed.');
  }

  const report = reportOf(row);
  const code = await vitest(report, [...MAIN_PROJECTS, ...row.specs], { env, node, cwd: copy });
  return {
    server: `${row.server.split('-')[0]} ${versionOf(server)}`,
    ioredis: lockedVersion(copy, CLIENTS[row.ioredis]),
    node: versionOf(node),
    result: countsOf([report]),
    code,
  };
}

function reportOf({ server, ioredis }) {
  return `${server}-ioredis-${ioredis}`;
}

function nestVersions(copy) {
  const apps = join(copy, 'test/package/apps');
  const folders = [copy, ...fs.readdirSync(apps).map((app) => join(apps, app))];
  return [...new Set(folders.map((folder) => lockedVersion(folder, '@nestjs/core')))].sort((a, b) =>
    a.localeCompare(b),
  );
}

function versionOf(program) {
  return /\d+\.\d+\.\d+/.exec(execFileSync(program, ['--version'], { encoding: 'utf8' }))[0];
}

function chosen(flag, given, known) {
  if (given?.some((it) => !known.includes(it))) {
    throw new Error(`${flag} must be one of ${known.join(', ')}.`);
  }
  return given ?? known;
}
