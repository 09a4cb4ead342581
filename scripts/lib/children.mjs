import { spawn } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { createServer } from 'node:net';

const START_TIMEOUT_MS = 60_000;
const PORT_ATTEMPTS = 10;

/** An exit hook misses SIGKILL; a shell that waits on a pipe from this process does not. */
function whenThisProcessEnds(script, ...args) {
  const shell = spawn('/bin/sh', ['-c', `read -r _ || { ${script}; }`, 'sh', ...args], {
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  shell.unref();
  shell.stdin.on('error', () => {}).unref();
  return () => void shell.stdin.end('\n');
}

export function killOnExit(child, signal = 'SIGKILL') {
  if (child.pid === undefined) return;
  const cancel = whenThisProcessEnds('kill -s "$1" "$2"', signal.slice(3), String(child.pid));
  child.once('exit', cancel);
}

export function removeOnExit(folder) {
  // The pause lets a server that is being killed finish with its files.
  return whenThisProcessEnds('sleep 1; rm -rf "$1"', folder);
}

export async function startServer(program, args, { ready, stopSignal = 'SIGKILL', ...options }) {
  // Detached, so that Ctrl-C reaches the server's clients first and they can close in order.
  const child = spawn(program, args, {
    detached: true,
    stdio: ['ignore', 'pipe', 'pipe'],
    ...options,
  });
  killOnExit(child, stopSignal);
  const closed = new Promise((resolve) => child.once('close', resolve));
  const stop = async () => {
    child.kill(stopSignal);
    await closed;
  };

  let log = '';
  let timer;
  try {
    await new Promise((resolve, reject) => {
      const fail = (reason) => reject(new Error(`${program} ${reason}:\n${log}`));
      for (const stream of [child.stdout, child.stderr]) {
        stream.setEncoding('utf8').on('data', (text) => {
          log = (log + text).slice(-20_000);
          if (ready.test(log)) resolve();
        });
      }
      child.on('error', reject);
      child.once('close', () => fail('exited before it was ready'));
      timer = setTimeout(fail, START_TIMEOUT_MS, `was not ready in ${START_TIMEOUT_MS} ms`);
    });
  } catch (error) {
    await stop();
    throw error;
  } finally {
    clearTimeout(timer);
  }
  return { child, stop, log: () => log };
}

/**
 * A port that a killed server finds still free when it comes back. It is below the range that
 * outgoing connections use, Redis Cluster's bus (port + 10000) included. And this process keeps
 * the UDP port of that number, which tells other callers that it is spoken for.
 */
export async function freePort() {
  for (let attempt = 1; ; attempt++) {
    const port = randomInt(10_000, 20_000);
    const claim = createSocket('udp4').bind(port, '127.0.0.1');
    try {
      await once(claim, 'listening');
      const probe = createServer().listen(port, '127.0.0.1');
      await once(probe, 'listening');
      await once(probe.close(), 'close');
      claim.unref();
      return port;
    } catch (error) {
      claim.close();
      if (attempt === PORT_ATTEMPTS) throw error;
    }
  }
}

export async function onFreePort(start) {
  for (let attempt = 1; ; attempt++) {
    try {
      return await start(await freePort());
    } catch (error) {
      if (attempt === PORT_ATTEMPTS || !/address already in use/i.test(error.message)) throw error;
    }
  }
}
