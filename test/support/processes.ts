import { fork, type Serializable } from 'node:child_process';
import { killOnExit } from '#scripts/children';
import { stopAtEnd } from './cleanup.js';

export interface Exit {
  readonly code: number | null;
  readonly signal: NodeJS.Signals | null;
}

export interface WorkerOptions {
  readonly env?: NodeJS.ProcessEnv;
  /** Flags for Node itself, such as `--expose-gc`. */
  readonly execArgv?: readonly string[];
}

/** The messages whose `type` is `Type`; any of them, when the messages are not a union. */
type OfType<Message, Type> = [Extract<Message, { type: Type }>] extends [never]
  ? Message
  : Extract<Message, { type: Type }>;
type TypeOf<Message> = Message extends { type: infer Type extends string } ? Type : string;

/** A child process that reports with `process.send` and listens with `process.on('message')`. */
export interface Worker<Message = any, Command = Serializable> {
  readonly pid: number;
  /** Every message so far, whether `next` has taken it or not. */
  readonly messages: readonly Message[];
  readonly exited: Promise<Exit>;
  /** Its stdout and stderr so far. */
  output(): string;
  send(command: Command): void;
  /**
   * Takes the oldest message that has this `type` (or is this string) or passes this test, waiting
   * for one if need be. Rejects, with the worker's output, if the worker exits first.
   */
  next<Type extends TypeOf<Message>>(type: Type): Promise<OfType<Message, Type>>;
  next(matches?: (message: Message) => boolean): Promise<Message>;
  /** SIGSTOP. */
  freeze(): void;
  thaw(): void;
  /** Sends the signal (default SIGKILL) and waits for the exit. */
  kill(signal?: NodeJS.Signals): Promise<Exit>;
  stop(): Promise<void>;
}

/** Runs a TypeScript file in a process of its own. It stops with the spec file at the latest. */
export function startWorker<Message = any, Command = Serializable>(
  file: string | URL,
  args: readonly string[] = [],
  { env, execArgv = [] }: WorkerOptions = {},
): Worker<Message, Command> {
  const child = fork(file, args, {
    execArgv: ['--import', 'tsx', ...execArgv],
    env: { ...process.env, ...env },
    serialization: 'advanced',
    stdio: ['ignore', 'pipe', 'pipe', 'ipc'],
  });
  killOnExit(child);

  let output = '';
  for (const stream of [child.stdout!, child.stderr!]) {
    stream.setEncoding('utf8').on('data', (text: string) => (output += text));
  }
  child.on('error', (error) => (output += `${error.message}\n`));
  const exited = new Promise<Exit>((resolve) => {
    child.once('close', (code, signal) => resolve({ code, signal }));
  });

  const messages: Message[] = [];
  const untaken: Message[] = [];
  const takers: { matches: (message: Message) => boolean; take: (message: Message) => void }[] = [];
  child.on('message', (message: Message) => {
    messages.push(message);
    const index = takers.findIndex(({ matches }) => matches(message));
    if (index === -1) untaken.push(message);
    else takers.splice(index, 1)[0]!.take(message);
  });

  function next(wanted: string | ((message: Message) => boolean) = () => true): Promise<any> {
    const matches =
      typeof wanted === 'string' ? (message: any) => (message?.type ?? message) === wanted : wanted;
    const index = untaken.findIndex(matches);
    if (index !== -1) return Promise.resolve(untaken.splice(index, 1)[0]);
    return new Promise((take, reject) => {
      takers.push({ matches, take });
      void exited.then(({ code, signal }) => {
        reject(new Error(`Worker exited (${signal ?? code}) before ${String(wanted)}:\n${output}`));
      });
    });
  }

  function kill(signal: NodeJS.Signals = 'SIGKILL'): Promise<Exit> {
    child.kill(signal);
    return exited;
  }

  return {
    pid: child.pid!,
    messages,
    exited,
    output: () => output,
    send: (command) => void child.send(command as Serializable),
    next,
    freeze: () => void child.kill('SIGSTOP'),
    thaw: () => void child.kill('SIGCONT'),
    kill,
    stop: stopAtEnd(async () => {
      await kill();
    }),
  };
}
