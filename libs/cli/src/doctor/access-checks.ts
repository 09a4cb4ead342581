// What this user can do on a server, found by trying.
import { setTimeout as sleep } from 'node:timers/promises';
import type { LockClient } from '../../../core/src/index.js';
import { isDenied, messageOf } from '../../../core/src/internal.js';
import { fail, type Finding, ok, unknown, warn } from './finding.js';
import type { Server } from './servers.js';

const UNHEARD_WAIT_MS = 1000;
const SEE_RULE = 'Grant the ACL rule in docs/deployments.md, and check --prefix.';

/** Commands of each family that the locks use, with the arguments that follow the key. */
const COMMANDS = [
  ...['HSET f 1', 'HGETALL', 'HDEL f', 'SET 1', 'GET', 'INCRBY 1', 'RPUSH 1', 'LINDEX 0'],
  ...['ZADD 1 m', 'ZSCORE m', 'EXISTS', 'PEXPIRE 1', 'PTTL', 'PERSIST'],
];

/** Gives the commands that are refused. DEL goes first, so that what is written can be removed. */
const TRY_COMMANDS = `
  redis.call('DEL', KEYS[1])
  local refused = {}
  for _, line in ipairs(ARGV) do
    local words = {}
    for word in string.gmatch(line, '%S+') do words[#words + 1] = word end
    table.insert(words, 2, KEYS[1])
    local reply = redis.pcall(unpack(words))
    if type(reply) == 'table' and reply.err then refused[#refused + 1] = words[1] end
    redis.call('DEL', KEYS[1])
  end
  return refused`;

export function checkLocking({ name }: Server, locks: LockClient): Promise<Finding> {
  return tryLocking(locks, name, (why) =>
    isDenied(why) ? SEE_RULE : 'Use a primary that is up, runs scripts and has free memory.',
  );
}

export async function tryLocking(
  locks: LockClient,
  name: string,
  adviceFor: (why: string) => string,
): Promise<Finding> {
  try {
    // Not `withLock`, which only logs a release that fails.
    const handle = await locks.getLock(name).lock({ label: 'rlock doctor', waitTime: 0 });
    await handle.unlock();
    return ok('A lock was taken and released.');
  } catch (error) {
    const why = messageOf(error).replaceAll(name, 'rlock-doctor:*');
    return fail(`A lock could not be taken and released: ${why}`, adviceFor(why));
  }
}

export async function checkRights({ probe, keys }: Server): Promise<Finding> {
  const { reply, refusal } = await probe.runScript(TRY_COMMANDS, keys.main, ...COMMANDS);
  if (refusal) {
    const found = `A script that writes is refused: ${refusal}.`;
    return isDenied(refusal) ? fail(found, SEE_RULE) : unknown(found);
  }
  const closed = [...(reply as string[])];
  const keysByUse = {
    'the fenced lock': [keys.tokenCounter],
    'the fair lock': [keys.fairQueue, keys.fairDeadlines],
    'the read-write lock and expiring permits': [keys.permitExpiries],
    'semaphores, latches and waiters': [keys.own('doctor')],
  };
  for (const [use, needed] of Object.entries(keysByUse)) {
    const answers = await Promise.all(
      needed.map((key) => probe.runScript(`return redis.call('DEL', KEYS[1])`, key)),
    );
    if (answers.some((answer) => isDenied(answer.refusal ?? ''))) closed.push(`the keys of ${use}`);
  }
  return closed.length === 0
    ? ok('The keys of every kind are open to this user, and so is each family of commands.')
    : warn(`This user may not use ${closed.join('; ')}.`, SEE_RULE);
}

export async function checkPubSub(server: Server): Promise<Finding> {
  const obstacle = await sendMessages(server);
  if (!obstacle) return ok('A message from a script reaches a subscriber.');
  const advice = isDenied(obstacle)
    ? "Grant &redisson_* and +@pubsub, or set wakeUp: 'poll'."
    : "Set wakeUp: 'poll'.";
  return warn(`Waiters cannot be woken by a message: ${obstacle}.`, advice);
}

/** Publishes on each kind's channel, as a release does. Returns why any message was lost. */
async function sendMessages({
  probe,
  keys,
  info,
  isClusterNode,
}: Server): Promise<string | undefined> {
  const isSharded = isClusterNode && !info.fields.redis_version?.startsWith('6.');
  const [subscribe, publish, event] = isSharded
    ? ['ssubscribe', 'spublish', 'smessage']
    : ['subscribe', 'publish', 'message'];
  const channels = [
    keys.lockChannel,
    keys.readWriteChannel,
    keys.semaphoreChannel,
    keys.latchChannel,
  ];
  using subscriber = probe.another();
  const awaited = new Set(channels);
  const arrived = new Promise<undefined>((resolve) => {
    subscriber.connection.on(event, (channel: string) => {
      if (awaited.delete(channel) && awaited.size === 0) resolve(undefined);
    });
  });
  const subscribed = await subscriber.ask(subscribe, ...channels);
  if (subscribed.refusal) return `subscribing is refused (${subscribed.refusal})`;
  const lua = `
    local heard = 0
    for i = 2, #ARGV do heard = heard + redis.call(ARGV[1], ARGV[i], '0') end
    return heard`;
  const published = await probe.runScript(lua, keys.main, publish, ...channels);
  if (published.refusal) return `publishing is refused (${published.refusal})`;
  // A server that reports no subscribers may still forward the message to a node that has one.
  const waitMs = published.reply === 0 ? UNHEARD_WAIT_MS : probe.timeoutMs;
  const late = sleep(waitMs, `none arrived within ${waitMs} ms`, { ref: false });
  return await Promise.race([arrived, late]);
}
