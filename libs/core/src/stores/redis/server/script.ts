import { createHash } from 'node:crypto';
import { MISUSE } from './errors.js';

/** A Lua function. `keys` and `args` become its parameters, in that order, and all are strings. */
export interface Definition<Keys = readonly string[], Args = readonly string[]> {
  /** With none, its first argument is the number of its keys, which follow `KEYS[k]`. */
  readonly keys: Keys;
  readonly args: Args;
  /**
   * Runs first, and either returns the reply or leaves the rest to `lua`. It may call no function of
   * ours: Redis defines each anew on every run, so a lone operation runs this before any is defined.
   */
  readonly shortPath?: string;
  readonly lua: string;
  /** Its share of a batch, which holds `BATCH_WEIGHT`. */
  readonly weight?: number;
}

/** 64 ordinary operations, which keep Redis from its other clients for well under a millisecond. */
export const BATCH_WEIGHT = 512;
export const RENEWAL_WEIGHT = 1;
export const ORDINARY_WEIGHT = 8;

export interface Operation<Keys = readonly string[], Args = readonly string[]> {
  readonly script: Script;
  readonly code: string;
  /** Nothing if it goes by the number of its keys. */
  readonly weight: number | undefined;
  /** Only a type: it makes a call with the wrong number of keys or arguments fail to compile. */
  readonly shape?: [Keys, Args];
}

type Strings<Names> = { readonly [Position in keyof Names]: string };

type OperationOf<It extends Definition> = Operation<
  It['keys'] extends readonly [] ? readonly string[] : Strings<It['keys']>,
  Strings<It['args']>
>;

export type Operations<Definitions extends Record<string, Definition>> = {
  readonly [Name in keyof Definitions]: OperationOf<Definitions[Name]>;
};

type Source = Readonly<Record<'lua' | 'sha', string>>;

/** The first item of the reply of an operation that failed. Its second is the message. */
export const FAILED = 'failed';

/**
 * The first argument of a batch. Its second has every code and argument as JSON, and its reply is a
 * list. A lone operation is cheaper without these: its code and arguments, and its bare reply.
 */
export const SEVERAL = 'several';

/** Follows "Redis …". */
export const NO_TIME =
  'does not let scripts use TIME. The reentrant lock, multi-locks and RedLock work without it. ' +
  'Fenced, fair and read-write locks, limiters, permits, jobs, leaders and deadlock detection do not.';

/** The client that `owner` belongs to. */
export const CLIENT_LUA = `string.match(owner, '^(.*):')`;

/** Sets `stamp`, which starts a holder's details: the time and a space. */
export const stampLua = `
if not stamp then
  serverTime = serverTime or redis.pcall('TIME')
  stamp = serverTime[1] and string.format('%s%03d ', serverTime[1], serverTime[2] / 1000) or '- '
end`;

/**
 * The variables of every script. `leftToOthers` is a lock that it has just freed for Java, and that
 * its next operation must not take. Like Redisson, a cluster uses sharded channels from Redis 7 on,
 * the first to know its version.
 */
const variablesLua = (cluster: boolean): string => `
local serverTime, stamp, leftToOthers
local PUBLISH, NUMSUB = 'PUBLISH', 'NUMSUB'
${cluster ? `if redis.REDIS_VERSION_NUM then PUBLISH, NUMSUB = 'SPUBLISH', 'SHARDNUMSUB' end` : ''}`;

/**
 * The functions of every script.
 *
 * `publish` and `listeners` never fail: a user without channel rights must still be able to release.
 * `prolong` writes even if the key lasts long enough, so that WAIT has something to count.
 */
const commonLua = `
local function misuse(why) error({ err = '${MISUSE} ' .. why }) end
local clock
local function now(isOptional)
  if not clock then
    serverTime = serverTime or redis.pcall('TIME')
    if serverTime[1] then clock = serverTime[1] * 1000 + math.floor(serverTime[2] / 1000)
    elseif not isOptional then misuse('is on a server that ${NO_TIME}') end
  end
  return clock
end
local function clientOf(owner) return ${CLIENT_LUA} end
local function stamped(text) ${stampLua} return stamp .. text end
local function publish(channel, message) return tonumber(redis.pcall(PUBLISH, channel, message)) or 0 end
local function listeners(channel) return redis.pcall('PUBSUB', NUMSUB, channel)[2] end
local function prolong(key, ms)
  if ms ~= '0' then redis.call('PEXPIRE', key, math.max(redis.call('PTTL', key), tonumber(ms))) end
end`;

/**
 * Several operations in one Lua script, which runs any sequence of them and gives a reply for each.
 * One that fails does not stop the others.
 */
export class Script {
  private readonly sources = new Map<boolean, Source>();

  constructor(
    private readonly helpers: string,
    private readonly definitions: readonly Definition[],
  ) {}

  source(cluster: boolean): Source {
    let source = this.sources.get(cluster);
    if (!source) {
      const lua = [variablesLua(cluster), dispatcher(this.helpers, this.definitions)]
        .join('\n')
        .replaceAll(/^\s*(--.*\n\s*)*/gm, '');
      source = { lua, sha: createHash('sha1').update(lua).digest('hex') };
      this.sources.set(cluster, source);
    }
    return source;
  }
}

export function defineScript<const Definitions extends Record<string, Definition>>(
  helpers: string,
  definitions: Definitions,
): Operations<Definitions> {
  const script = new Script(helpers, Object.values(definitions));
  const operations = Object.entries(definitions).map(([name, { keys, weight }], index) => {
    const share = keys.length === 0 ? undefined : (weight ?? ORDINARY_WEIGHT);
    return [name, { script, code: String(index), weight: share }];
  });
  return Object.fromEntries(operations);
}

function dispatcher(helpers: string, definitions: readonly Definition[]): string {
  const byCode = (luaOf: (definition: Definition) => string | undefined): string => {
    const branches = definitions.flatMap((it, code) => {
      const lua = luaOf(it);
      return lua === undefined ? [] : `if code == '${code}' then ${lua}`;
    });
    return branches.length > 0 ? `${branches.join('\nelse')}\nend` : '';
  };
  const shortPathOf = ({ shortPath }: Definition): string =>
    shortPath ? `if values ~= ARGV then ${shortPath} end` : '';
  return `
    local values, code, k, a = ARGV, ARGV[1], 0, 1
    ${byCode((it) => it.shortPath && `${parametersOf(it)}\n${it.shortPath}`)}
    ${commonLua}
    ${helpers}
    local function run(code, k, a)
      ${byCode((it) => `${parametersOf(it)}\n${shortPathOf(it)}\n${it.lua}`)}
    end
    if code == '${SEVERAL}' then values = cjson.decode(ARGV[2]) end
    local count, replies = 0
    while values[a] do
      code = values[a]
      local ok, reply = pcall(run, code, k, a)
      if not ok then reply = { '${FAILED}', type(reply) == 'table' and reply.err or reply } end
      if values == ARGV then return reply end
      count, replies = count + 1, replies or {}
      replies[count] = reply or false
      ${byCode(({ keys, args }) => `k, a = k + ${keys.length || 'values[a + 1]'}, a + ${args.length + 1}`)}
    end
    return replies`;
}

/** Names the keys after `KEYS[k]`, and the arguments after the code at `values[a]`. */
function parametersOf({ keys, args }: Definition): string {
  const values = [
    ...keys.map((_, offset) => `KEYS[k + ${offset + 1}]`),
    ...args.map((_, offset) => `values[a + ${offset + 1}]`),
  ];
  return `local ${[...keys, ...args].join(', ')} = ${values.join(', ')}`;
}
