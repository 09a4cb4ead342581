import { startWorker } from '../../support/processes.js';
import type { Operations, ReplicaSettings } from './replica-process.js';

export type Replica = Operations & {
  readonly pid: number;
  /** Ends it at once, so that all it holds stays in Redis. */
  kill(): Promise<void>;
};

/** Starts a process, and gives its operations. */
export async function startReplica(settings: ReplicaSettings): Promise<Replica> {
  const worker = startWorker(new URL('replica-process.ts', import.meta.url), [
    JSON.stringify(settings),
  ]);
  let requests = 0;
  const remote =
    (name: keyof Operations) =>
    async (...args: unknown[]) => {
      const id = ++requests;
      worker.send({ id, name, args });
      const { result, error } = await worker.next((reply) => reply.id === id);
      if (error) throw Object.assign(new Error(error.message), error);
      return result;
    };

  await worker.next('ready');
  await remote('ping')();
  return {
    pid: worker.pid,
    kill: () => worker.stop(),
    ping: remote('ping'),
    lock: remote('lock'),
    tryLock: remote('tryLock'),
    unlock: remote('unlock'),
    detach: remote('detach'),
    adopt: remote('adopt'),
    runTick: remote('runTick'),
    beginRun: remote('beginRun'),
    endRun: remote('endRun'),
    lead: remote('lead'),
    leaveElection: remote('leaveElection'),
    call: remote('call'),
    contend: remote('contend'),
    hog: remote('hog'),
  };
}
