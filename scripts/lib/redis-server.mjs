import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { onFreePort, removeOnExit, startServer } from './children.mjs';
import { ensureRedis } from './redis-binary.mjs';

const host = '127.0.0.1';

export async function startRedisServer({ bin, args = [], port: fixedPort, sentinel } = {}) {
  const program = bin ?? (await ensureRedis());
  const dir = await mkdtemp(join(tmpdir(), 'rlock-redis-'));
  const cancelRemoval = removeOnExit(dir);
  const removeDir = () => rm(dir, { recursive: true, force: true }).then(cancelRemoval);

  const launch = async (port, extraArgs = []) => {
    // A replica saves what it was sent, but a restart is meant to lose everything.
    await rm(join(dir, 'dump.rdb'), { force: true });
    const settings = [
      ...(sentinel ? [join(dir, 'sentinel.conf'), '--sentinel'] : ['--save', '']),
      ...['--port', String(port), '--bind', host, '--dir', dir],
      ...(typeof args === 'function' ? args(port) : args),
      ...extraArgs,
    ];
    const ready = sentinel ? /\+monitor master/ : /ready to accept connections/i;
    return { port, ...(await startServer(program, settings, { ready })) };
  };

  let server;
  try {
    if (sentinel) await writeFile(join(dir, 'sentinel.conf'), `${sentinel.join('\n')}\n`);
    server = await (fixedPort === undefined ? onFreePort(launch) : launch(fixedPort));
  } catch (error) {
    await removeDir();
    throw error;
  }

  const { port } = server;
  return {
    host,
    port,
    url: `redis://${host}:${port}`,
    get pid() {
      return server.child.pid;
    },
    get running() {
      return server.child.exitCode === null && server.child.signalCode === null;
    },
    log: () => server.log(),
    freeze: () => void server.child.kill('SIGSTOP'),
    thaw: () => void server.child.kill('SIGCONT'),
    kill: () => server.stop(),
    async restart(extraArgs) {
      await server.stop();
      server = await launch(port, extraArgs);
    },
    async stop() {
      await server.stop();
      await removeDir();
    },
  };
}
