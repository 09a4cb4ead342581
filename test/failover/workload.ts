import { setTimeout as sleep } from 'node:timers/promises';
import type { LockClient, LockHandle } from 'nestjs-rlock/core';
import { until } from '../support/until.js';
import { TAG } from './deployments.js';

/** Says, from another client, whether Redis still honours what a caller was told. */
type Promised = (other: LockClient) => Promise<boolean>;

/** Takes something under a new name, and never gives it back. */
type Take = (locks: LockClient, name: string) => Promise<Promised>;

function taking(open: (locks: LockClient, name: string) => any): Take {
  return async (locks, name) => {
    const handle: LockHandle = await open(locks, name).tryLock();
    return async (other) => handle.isHeld && (await open(other, name).tryLock()) === null;
  };
}

export const KINDS: Record<string, Take> = {
  lock: taking((locks, name) => locks.getLock(name)),
  limiter: taking((locks, name) => locks.getLimiter(name, 1)),
  async token(locks, name) {
    const token = await locks.getFencedLock(name).withLock((it) => it.fencingToken);
    return async (other) => (await other.getFencedLock(name).getToken()) === token;
  },
  async permit(locks, name) {
    const pool = locks.getPermitExpirableSemaphore(name);
    await pool.trySetPermits(1);
    const handle = await pool.acquire();
    return async (other) =>
      handle.isHeld && (await other.getPermitExpirableSemaphore(name).acquiredPermits()) === 1;
  },
  async job(locks, name) {
    const options = { attempts: 2 };
    await locks.getJob(name, options).run(1, () => {});
    return async (other) => !(await other.getJob(name, options).run(1, () => {})).ran;
  },
  async leader(locks, name) {
    const election = locks.getLeaderElection(name);
    election.start();
    await new Promise((resolve) => election.onChange(resolve));
    const { fencingToken } = election.term!;
    return async (other) =>
      election.isLeader &&
      (await other.getLeaderElection(name).leader())?.fencingToken === fencingToken;
  },
  async ticket(locks, name) {
    const ticket = await (await locks.getLock(name).lock()).detach({ leaseTime: '10m' });
    const handle = await locks.adopt(ticket);
    return async (other) => {
      const refusal = await other.adopt(ticket).catch((error) => error.code);
      return handle.isHeld && refusal === 'LOCK_LOST' && other.getLock(name).isLocked();
    };
  },
};

let names = 0;
export const newName = () => `${TAG}${++names}`;

/** A caller of each kind, which goes on to a new name as soon as it has been served. */
export class Workload {
  readonly failures: string[] = [];
  private readonly promises: [kind: string, Promised][] = [];
  private readonly callers: Promise<void>[];
  private isStopping = false;

  constructor(locks: LockClient) {
    this.callers = Object.entries(KINDS).map(async ([kind, take]) => {
      while (!this.isStopping) {
        await take(locks, newName()).then(
          (promise) => this.promises.push([kind, promise]),
          (error) => this.failures.push(`${kind}: ${error}`),
        );
        // Only to keep the load small.
        await sleep(40);
      }
    });
  }

  /** Twice, since the first answer may have been on its way already. */
  async untilEachIsServed(): Promise<void> {
    const from = this.promises.length;
    const isServed = (kind: string) =>
      this.promises.slice(from).filter(([served]) => served === kind).length >= 2;
    await until(() => Object.keys(KINDS).every(isServed) || this.failures.length > 0, {
      timeout: 45_000,
    });
  }

  /** Stops, and gives the kinds of which `other` finds a promise broken. */
  async brokenPromises(other: LockClient): Promise<string[]> {
    this.isStopping = true;
    await Promise.all(this.callers);
    const kept = await Promise.all(this.promises.map(([, promise]) => promise(other)));
    return [...new Set(this.promises.filter((_, at) => !kept[at]).map(([kind]) => kind))].sort();
  }
}
