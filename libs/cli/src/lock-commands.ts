import { createInterface } from 'node:readline';
import {
  type LockClient,
  type LockInspection,
  type LockKind,
  LockUsageError,
} from '../../core/src/index.js';
import { checkOwners, JOB_KEY_PREFIX, storedLock } from '../../core/src/internal.js';
import type { Invocation } from './arguments.js';
import { EXIT } from './exit-codes.js';
import { asJson, byName, complain, details, holdersTable, isElection } from './output.js';
import type { Session } from './session.js';

export async function list(session: Session, { name, json }: Invocation): Promise<number> {
  const found = new Map<string, LockInspection>();
  for await (const names of session.scan(name)) {
    const inspections = names.map((it) => inspectLock(session.locks, it).catch(skipOtherKeys));
    for (const lock of await Promise.all(inspections)) {
      if (lock?.holders.length) found.set(lock.name, lock);
    }
  }
  const locks = [...found.values()].sort(byName);
  if (json) console.log(asJson(locks));
  else console.log(locks.length > 0 ? holdersTable(locks) : 'No locks are held.');
  return EXIT.done;
}

export async function inspect({ locks }: Session, { name, json }: Invocation): Promise<number> {
  const lock = await inspectLock(locks, name);
  console.log(json ? asJson(lock) : details(lock));
  return EXIT.done;
}

export async function unlock({ locks }: Session, { name, json, yes }: Invocation): Promise<number> {
  const obstacle = await force(locks, name, yes);
  if (json) console.log(asJson({ name, unlocked: !obstacle }));
  else if (!obstacle) console.log(`Unlocked ${asJson(name)}.`);
  if (obstacle) complain(obstacle);
  return obstacle ? EXIT.notDone : EXIT.done;
}

/** Forces the lock open. If it does not, it returns the reason. */
async function force(locks: LockClient, name: string, yes: boolean): Promise<string | undefined> {
  const notHeld = `Nobody holds ${JSON.stringify(name)}.`;
  const seen = await inspectLock(locks, name);
  if (!seen.locked) return notHeld;
  if (!yes) {
    console.error(details(seen));
    if (!(await confirm(`${riskOf(seen)} Force it open? [y/N] `))) {
      return 'Nothing was unlocked. To skip the question, pass --yes.';
    }
    const owners = new Set(seen.holders.map(({ owner }) => owner));
    const { holders } = await inspectLock(locks, name);
    if (holders.some(({ owner }) => !owners.has(owner))) {
      return 'Nothing was unlocked, because a new holder took the lock during the question.';
    }
  }
  // One node's part of a RedLock is a plain lock.
  const kind = seen.kind === 'red' ? 'reentrant' : (seen.kind as LockKind);
  return (await storedLock(locks, kind, name).forceUnlock()) ? undefined : notHeld;
}

function riskOf(lock: LockInspection): string {
  const { holders } = lock;
  if (isElection(lock)) return 'Another replica can be elected before this leader finds out.';
  if (holders.length === 0) return 'It is reserved for a waiting process, which loses its turn.';
  if (holders.length > 1) return `All ${holders.length} holders lose it, and may still be working.`;
  if (holders[0]?.detached) return 'Its ticket can then no longer be adopted.';
  return 'Its holder may still be working.';
}

/** Stricter than the library, because a name typed by hand may be any key. */
async function inspectLock(locks: LockClient, name: string): Promise<LockInspection> {
  if (name.startsWith(JOB_KEY_PREFIX)) {
    throw new LockUsageError(`${JSON.stringify(name)} is a job, not a lock. See rlock jobs.`);
  }
  const lock = await storedLock(locks, 'reentrant', name).inspect();
  checkOwners(lock);
  return lock;
}

function skipOtherKeys(error: unknown): undefined {
  if (error instanceof LockUsageError) return undefined;
  throw error;
}

async function confirm(question: string): Promise<boolean> {
  process.stderr.write(question);
  const answers = createInterface({ input: process.stdin });
  const { value = '' } = await answers[Symbol.asyncIterator]().next();
  answers.close();
  return /^y(es)?$/i.test(value.trim());
}
