import { LockUsageError } from '../model/errors.js';
import type { LockKind } from '../model/inspection.js';
import type { Settings } from '../model/settings.js';
import type {
  Joint,
  LatchPrimitive,
  LockPrimitive,
  PermitPrimitive,
  Primitive,
  SemaphorePrimitive,
  Store,
} from '../model/store.js';
import { prepareConnection } from '../redis/connection.js';
import { Server } from '../redis/server.js';
import { FairLock } from './fair.js';
import { MutexJoint } from './joint.js';
import { Latch } from './latch.js';
import { Mutex } from './mutex.js';
import { Nodes } from './nodes.js';
import { ReadWriteSide } from './read-write.js';
import { RedLock } from './red.js';
import { ExpiringPermits, Semaphore } from './semaphores.js';

/** Every kind, on Redis. */
export class RedisStore implements Store {
  private readonly server: Server;
  private readonly nodes: Nodes;

  constructor(settings: Settings) {
    const { redis, nodes, commandTimeoutMs } = settings;
    const main = prepareConnection('redis', redis, commandTimeoutMs);
    const others = nodes.map((it, i) => prepareConnection(`nodes[${i}]`, it, commandTimeoutMs));
    this.nodes = new Nodes(others, settings);
    this.server = new Server(main, settings);
    for (const server of [this.server, ...this.nodes.servers]) server.start();
  }

  lock(kind: Exclude<LockKind, 'red'>, name: string): LockPrimitive {
    const { server } = this;
    const place = server.place(name);
    if (kind === 'fair') return new FairLock(server, place, kind);
    if (kind === 'read' || kind === 'write') return new ReadWriteSide(server, place, kind);
    return new Mutex(server, place, kind);
  }

  redLock(name: string, quorum: 'majority' | 'all'): LockPrimitive {
    const { servers, majority } = this.nodes;
    if (servers.length === 0) {
      throw new LockUsageError('A RedLock needs the nodes option: a list of independent servers');
    }
    return new RedLock(this.nodes, name, quorum === 'all' ? servers.length : majority);
  }

  joint(members: readonly Primitive[]): Joint | undefined {
    return MutexJoint.of(this.server, members);
  }

  semaphore(name: string): SemaphorePrimitive {
    return new Semaphore(this.server, this.server.place(name));
  }

  permits(name: string): PermitPrimitive {
    return new ExpiringPermits(this.server, this.server.place(name));
  }

  latch(name: string): LatchPrimitive {
    return new Latch(this.server, this.server.place(name));
  }

  async ping(): Promise<void> {
    await Promise.all([this.server.ping(), this.nodes.ping()]);
  }

  close(): void {
    for (const server of [this.server, ...this.nodes.servers]) server.close();
  }
}
