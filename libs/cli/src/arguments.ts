import { parseArgs } from 'node:util';
import { type LockKind, LockUsageError } from '../../core/src/index.js';
import { messageOf, readChoice, readCount, readDuration } from '../../core/src/internal.js';
import { EXIT } from './exit-codes.js';

export const OPTIONS_HELP = `Options (a time is milliseconds, or has a unit: 500ms, 30s, 5m):
  --redis <url>        Default: REDIS_URL. For a cluster, give any one node
  --sentinel <name>    The URL is a Sentinel's, and this is the primary's name.
                       A Sentinel's own password goes in REDIS_SENTINEL_PASSWORD
  --postgres <url>     Instead of Redis. Default: RLOCK_POSTGRES_URL
  --table <name>       The table option of the app's postgresStore
  --prefix <text>      The app's prefix option
  --timeout <time>     How long the server may take to answer. Default 3s
  --json               Print one line of JSON. Not for run

Options of doctor and run, if the app sets them:
  --replicas <count>   The app's replicas.count option. Only for Redis
  --fencing <mode>     The app's fencing option: clock (default) or counter. Only for run
  --eviction <mode>    The app's eviction option: refuse (default) or ignore. Only for run on Redis

Options of run:
  --wait <time>           How long to wait for the lock. Default: no limit. 0 tries once
  --busy-exit <code>      The exit code if the lock stays busy. Default ${EXIT.busy}
  --kind <kind>           reentrant (default), fair, fenced, read or write
  --hold-at-least <time>  Keep the lock for this long, even if the command ends sooner
  --watchdog <time>       The lease, which is renewed while the command runs. Default 30s
  --kill-after <time>     If the lock is lost, the time from SIGTERM to SIGKILL. Default 5s`;

const text = { type: 'string' } as const;
const flag = { type: 'boolean' } as const;
const OPTIONS = {
  redis: text,
  sentinel: text,
  postgres: text,
  table: text,
  prefix: text,
  timeout: text,
  help: { ...flag, short: 'h' },
  json: flag,
  yes: { ...flag, short: 'y' },
  replicas: text,
  fencing: text,
  eviction: text,
  wait: text,
  'busy-exit': text,
  kind: text,
  'hold-at-least': text,
  watchdog: text,
  'kill-after': text,
} as const;

type Option = keyof typeof OPTIONS;
const COMMON: readonly Option[] = [
  'redis',
  'sentinel',
  'postgres',
  'table',
  'prefix',
  'timeout',
  'help',
];

type Store = 'redis' | 'postgres';
const STORES = {
  redis: { title: 'Redis', variable: 'REDIS_URL', options: ['sentinel', 'replicas', 'eviction'] },
  // Not DATABASE_URL: most apps that have one keep their locks elsewhere.
  postgres: { title: 'PostgreSQL', variable: 'RLOCK_POSTGRES_URL', options: ['table'] },
} as const;

/** What a command accepts. */
export interface Syntax {
  /** What follows the command. A pattern may be left out. */
  readonly takes: 'nothing' | 'pattern' | 'name' | 'name and program';
  /** Its own options, in addition to those that every command has. */
  readonly options: readonly Option[];
}

export interface Invocation {
  readonly command: string;
  /** The lock's name, or the pattern of `list` or `jobs`. */
  readonly name: string;
  readonly store: Store;
  readonly url: string;
  readonly table: string | undefined;
  readonly sentinel: string | undefined;
  readonly prefix: string;
  readonly timeoutMs: number;
  readonly replicas: number | undefined;
  readonly fencing: 'clock' | 'counter';
  readonly eviction: 'refuse' | 'ignore';
  readonly json: boolean;
  readonly yes: boolean;
  readonly kind: LockKind;
  readonly waitTime: number;
  readonly holdAtLeast: number | undefined;
  readonly watchdogTimeout: number | undefined;
  readonly killAfterMs: number;
  readonly busyExit: number;
  /** What `run` runs. */
  readonly program: readonly string[];
}

/** Returns `undefined` if the user asks for help. */
export function readInvocation(
  args: string[],
  env: NodeJS.ProcessEnv,
  commands: Readonly<Record<string, Syntax>>,
): Invocation | undefined {
  const { values, positionals, tokens } = parse(args);
  if (values.help || args.length === 0) return undefined;
  const [command = ''] = positionals;
  if (!Object.hasOwn(commands, command)) {
    refuse(`the command must be one of ${Object.keys(commands).join(', ')}`);
  }
  const { takes, options } = commands[command]!;
  const allowed: readonly string[] = [...COMMON, ...options];
  const stray = Object.keys(values).find((option) => !allowed.includes(option));
  if (stray) refuse(`${command} has no --${stray}`);

  const dashes = tokens.find(({ kind }) => kind === 'option-terminator');
  const program = takes === 'name and program' && dashes ? args.slice(dashes.index + 1) : [];
  const names = positionals.slice(1, positionals.length - program.length);
  if (takes === 'name and program' && !program[0]) refuse(`${command} needs a command, after --`);
  if (takes.startsWith('name') && names.length === 0) refuse(`${command} needs the name of a lock`);
  if (takes === 'nothing' && names.length > 0) refuse(`${command} takes only options`);
  if (names.length > 1) refuse(`${command} takes one name. Quote it if it has spaces or a *`);

  return {
    command,
    name: names[0] ?? '*',
    ...readStore(values, env),
    table: values.table,
    program,
    sentinel: values.sentinel?.trim(),
    prefix: values.prefix?.trim() ?? '',
    timeoutMs: readDuration('--timeout', values.timeout, { min: 1 }) ?? 3000,
    replicas: readCount('--replicas', values.replicas, { min: 0, max: 1000 }),
    fencing: readChoice('--fencing', values.fencing, ['clock', 'counter']),
    eviction: readChoice('--eviction', values.eviction, ['refuse', 'ignore']),
    json: values.json ?? false,
    yes: values.yes ?? false,
    kind: readChoice('--kind', values.kind, ['reentrant', 'fair', 'fenced', 'read', 'write']),
    waitTime: readDuration('--wait', values.wait, { min: 0, allowsInfinity: true }) ?? Infinity,
    holdAtLeast: readDuration('--hold-at-least', values['hold-at-least'], { min: 0 }),
    watchdogTimeout: readDuration('--watchdog', values.watchdog, { min: 30 }),
    killAfterMs: readDuration('--kill-after', values['kill-after'], { min: 0 }) ?? 5000,
    busyExit: readCount('--busy-exit', values['busy-exit'], { min: 0, max: 255 }) ?? EXIT.busy,
  };
}

function readStore(
  values: ReturnType<typeof parse>['values'],
  env: NodeJS.ProcessEnv,
): Pick<Invocation, 'store' | 'url'> {
  const stores = Object.keys(STORES) as Store[];
  const flagged = stores.filter((it) => values[it] !== undefined);
  if (flagged.length > 1) refuse('give either --redis or --postgres, and not both');
  // An empty flag, as from a variable that is not set, must not lead to the other store.
  const urlOf = (it: Store): string => values[it]?.trim() || env[STORES[it].variable]?.trim() || '';
  const [store, second] = (flagged.length > 0 ? flagged : stores).filter(urlOf);
  if (!store)
    refuse(
      'say where the locks are, with --redis or REDIS_URL, or with --postgres or RLOCK_POSTGRES_URL',
    );
  if (second)
    refuse('REDIS_URL and RLOCK_POSTGRES_URL are both set. Choose with --redis or --postgres');

  const url = urlOf(store);
  const [own, other] =
    store === 'redis' ? [STORES.redis, STORES.postgres] : [STORES.postgres, STORES.redis];
  if (/^postgres(ql)?:\/\//.test(url) !== (store === 'postgres')) {
    refuse(
      store === 'redis'
        ? 'a PostgreSQL URL goes in --postgres or RLOCK_POSTGRES_URL'
        : '--postgres must be a URL such as postgres://user:password@host:5432/database',
    );
  }
  const stray = other.options.find((it) => values[it] !== undefined);
  if (stray) refuse(`--${stray} is only for ${other.title}, and the URL is for ${own.title}`);
  return { store, url };
}

const CONFIG = {
  options: OPTIONS,
  allowPositionals: true,
  tokens: true,
} as const;

function parse(args: string[]): ReturnType<typeof parseArgs<typeof CONFIG>> {
  try {
    return parseArgs({ ...CONFIG, args });
  } catch (error) {
    return refuse(messageOf(error).split(/\.\s/)[0]!);
  }
}

function refuse(problem: string): never {
  throw new LockUsageError(`${problem}. See rlock --help.`);
}
