import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { killOnExit } from '#scripts/children';
import { stopAtEnd } from '../../support/cleanup.js';
import { until } from '../../support/until.js';
import { buildDriver } from './build-driver.js';

type Call = [method: string, ...args: unknown[]];
type Send = (thread: string, calls: Call[]) => Promise<unknown>;

/** An object in the JVM, as one Java thread sees it. */
export class JavaObject {
  constructor(
    private readonly send: Send,
    private readonly thread: string,
    private readonly path: Call[] = [],
  ) {}

  /** The object that a method returns. Nothing runs until `call`. */
  get(...call: Call): JavaObject {
    return new JavaObject(this.send, this.thread, [...this.path, call]);
  }

  /** Gives what the method returns, or rejects with what it throws. */
  call<T = unknown>(...call: Call): Promise<T> {
    return this.send(this.thread, [...this.path, call]) as Promise<T>;
  }

  /** Waits until this thread sleeps in a blocking call, with no try left to make. */
  async untilParked(): Promise<void> {
    await until(() => this.send('observer', [['isParked', this.thread]]));
  }
}

export interface Jvm {
  /** The driver's `Clients`, seen from a new thread, and so by a new owner of locks. */
  thread(): JavaObject;
  /** Every warning and error that has been logged. */
  log(): string;
  stop(): Promise<void>;
}

export async function startJvm(redissonVersion: string): Promise<Jvm> {
  const jvm = spawn('java', [
    '-XX:TieredStopAtLevel=1',
    '-XX:+UseSerialGC',
    '-Dorg.slf4j.simpleLogger.defaultLogLevel=warn',
    '--class-path',
    await buildDriver(redissonVersion),
    'rlock.interop.Driver',
  ]);
  killOnExit(jvm);
  await once(jvm, 'spawn');

  let log = '';
  jvm.stderr.setEncoding('utf8').on('data', (text) => (log += text));

  const pending = new Map<number, (reply: { value?: unknown; error?: string }) => void>();
  createInterface(jvm.stdout).on('line', (line) => {
    const reply = JSON.parse(line);
    pending.get(reply.id)?.(reply);
    pending.delete(reply.id);
  });
  const closed = once(jvm, 'close').then(() => {
    for (const settle of pending.values()) settle({ error: `The JVM has exited.\n${log}` });
  });

  let requests = 0;
  const send: Send = (thread, calls) =>
    new Promise((resolve, reject) => {
      const id = ++requests;
      pending.set(id, ({ value, error }) => (error ? reject(new Error(error)) : resolve(value)));
      jvm.stdin.write(`${JSON.stringify({ id, thread, calls })}\n`);
    });

  let threads = 0;
  return {
    thread: () => new JavaObject(send, `thread-${++threads}`),
    log: () => log,
    stop: stopAtEnd(async () => {
      jvm.stdin.end();
      await closed;
    }),
  };
}
