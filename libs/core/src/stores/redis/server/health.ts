import { LockUnavailableError } from '../../../model/errors.js';
import { isDenied } from './errors.js';
import type { Link } from './link.js';
import type { Primary } from './primary/primary.js';
import { ask, TIME_LUA } from './questions.js';
import type { Router } from './router.js';
import { NO_TIME } from './script.js';

/** Rejects, with the reason, unless every primary answers and would grant a lock. */
export async function checkHealth(main: Link, router: Router, timeoutMs: number): Promise<void> {
  // First, since its failure has the fuller reason, and a cluster knows its primaries after it.
  await main.call('ping', [], timeoutMs);
  const primaries = router.everyPrimary(main.checkKey);
  await Promise.all(primaries.map(([primary, key]) => checkPrimary(primary, key, timeoutMs)));
}

/** What does not work on a server where the plain lock does. Nothing if all works, or it is down. */
export async function findLimitation(
  main: Link,
  router: Router,
  timeoutMs: number,
): Promise<string | undefined> {
  const [primary, key] = router.everyPrimary(main.checkKey)[0] ?? [];
  const answer = primary && (await ask(primary.link, 'eval', [TIME_LUA, '1', key!], timeoutMs));
  return Number(answer?.reply) === 0 ? NO_TIME : undefined;
}

async function checkPrimary(primary: Primary, key: string, timeoutMs: number): Promise<void> {
  const { link, monitor, losses, confirmer } = primary;
  // With XX it writes nothing, yet a replica or a full server refuses it as it would a grant.
  const [{ reply, refusal }] = await Promise.all([
    ask(link, 'set', [key, '', 'XX'], timeoutMs),
    monitor.read(),
  ]);
  const refuse = (why: string): never => {
    throw new LockUnavailableError(`${link.subject} ${why}`);
  };
  // A slot that is moving is served by two primaries together.
  if (reply === undefined && !isDenied(refusal ?? '') && !/^(ASK|MOVED) /.test(refusal ?? '')) {
    primary.reroute(refusal ?? '');
    refuse(`takes no writes: ${refusal ?? 'no answer within commandTimeout'}`);
  }
  if (losses.refusal) refuse(losses.refusal);
  if (confirmer.required > 0 && monitor.replicas.areAllLagging) {
    refuse('has replicas and none of them confirms a write, so nothing is granted');
  }
}
