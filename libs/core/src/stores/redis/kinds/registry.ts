import type { KindRules } from '../../../model/kind-rules.js';
import type { Primitives } from '../../../model/store.js';
import type { Nodes } from '../server/nodes.js';
import type { Server } from '../server/server.js';
import { ExpiringPermits } from './expiring-permits/expiring-permits.js';
import { FairLock } from './fair/fair.js';
import { FencedLock } from './fenced/fenced.js';
import { RedisJob } from './job/job.js';
import { Latch } from './latch/latch.js';
import { Limiter } from './limiter/limiter.js';
import { ReadWriteSide } from './read-write/read-write.js';
import { RedLock } from './red/red.js';
import { ReentrantLock } from './reentrant/reentrant.js';
import { Semaphore } from './semaphore/semaphore.js';

interface Parts {
  readonly server: Server;
  readonly nodes: Nodes;
}

type Open<Opened> = (parts: Parts, name: string, rules: KindRules, limit?: number) => Opened;

function onMainServer<Opened>(
  Class: new (server: Server, name: string, rules: KindRules) => Opened,
): Open<Opened> {
  return ({ server }, name, rules) => new Class(server, name, rules);
}

/** How each kind is opened on Redis. */
export const OPENERS: { readonly [Row in keyof Primitives]: Open<Primitives[Row]> } = {
  reentrant: onMainServer(ReentrantLock),
  fair: onMainServer(FairLock),
  fenced: onMainServer(FencedLock),
  read: onMainServer(ReadWriteSide),
  write: onMainServer(ReadWriteSide),
  red: ({ nodes }, name, rules) => new RedLock(nodes, name, rules, nodes.majority),
  redOnAllNodes: ({ nodes }, name, rules) => new RedLock(nodes, name, rules, nodes.servers.length),
  limiter: ({ server }, name, rules, limit = 1) => new Limiter(server, name, rules, limit),
  leader: onMainServer(FencedLock),
  job: onMainServer(RedisJob),
  semaphore: onMainServer(Semaphore),
  fairSemaphore: onMainServer(Semaphore),
  permit: onMainServer(ExpiringPermits),
  fairPermit: onMainServer(ExpiringPermits),
  latch: onMainServer(Latch),
};
