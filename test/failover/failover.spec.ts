// What a client with no `replicas` option does when a primary or a replica goes.
import { LockUnavailableError } from 'nestjs-rlock/core';
import { describe, it, type TestContext, vi } from 'vitest';
import { connect, type Options } from '../support/clients.js';
import { failureOf, watched } from '../support/promises.js';
import { until } from '../support/until.js';
import { type Deployment, DEPLOYMENTS, untilInStep } from './deployments.js';
import { KINDS, newName, Workload } from './workload.js';

vi.setConfig({ testTimeout: 180_000, maxConcurrency: 6 });

type Deploy = (replicas: number) => Promise<Deployment>;

async function setUp(deploy: Deploy, replicas: number, test: TestContext) {
  const deployment = await deploy(replicas);
  test.onTestFinished(() => deployment.stop());
  const client = (options?: Options) => {
    const locks = connect(deployment.address, { commandTimeout: 45_000, ...options });
    test.onTestFinished(() => locks.close());
    return locks;
  };

  /** Keeps callers of every kind at work through `event`, and gives what went wrong. */
  const outcomeOf = async (event: () => Promise<unknown>, options?: Options) => {
    const locks = client(options);
    const workload = new Workload(locks);
    await workload.untilEachIsServed();
    await event();
    await workload.untilEachIsServed();
    const broken = await workload.brokenPromises(client(options));
    await locks.close();
    return { broken, failures: workload.failures };
  };
  return { ...deployment, deployment, client, outcomeOf };
}

const NO_HARM = { broken: [], failures: [] };
const UNCONFIRMED = { replicas: { count: 0 } };

/** Kills the primary once it has writes that its replicas will never get. */
async function crashAheadOfReplicas({ primary, replicas, replaceKilledPrimary }: Deployment) {
  for (const replica of replicas) replica.freeze();
  await primary.admin.call('CLIENT', 'KILL', 'TYPE', 'replica');
  const keys = await primary.admin.dbsize();
  await until(async () => (await primary.admin.dbsize()) >= keys + 4);
  await primary.kill();
  for (const replica of replicas) replica.thaw();
  await replaceKilledPrimary();
}

describe.concurrent.each(Object.entries(DEPLOYMENTS))('behind %s', (_, deploy) => {
  it('goes on when one of two replicas freezes or restarts, and stops when none confirms', async (test) => {
    const { deployment, replicas, outcomeOf, client } = await setUp(deploy, 2, test);
    const [one, other] = replicas;
    test.expect(await outcomeOf(async () => one!.freeze())).toEqual(NO_HARM);

    const locks = client();
    const holder = await locks.getLock(newName()).lock();
    other!.freeze();
    const { leader: _, ...calls } = KINDS;
    const leader = watched(KINDS.leader!(locks, newName()));
    for (const error of await Promise.all(
      Object.values(calls).map((take) => failureOf(take(locks, newName()))),
    )) {
      test.expect(error).toBeInstanceOf(LockUnavailableError);
      test.expect(error.message).toMatch(/did not confirm.*0 of 1 did.*replicas: { count: 0 }/);
    }
    await test.expect(locks.ping()).rejects.toThrow('none of them confirms');
    test.expect([leader.isSettled, holder.isHeld]).toEqual([false, true]);

    for (const replica of replicas) replica.thaw();
    await leader;
    await untilInStep(deployment);
    test.expect(await outcomeOf(() => deployment.restart(one!))).toEqual(NO_HARM);
  });

  it('goes on when its only replica is removed', async (test) => {
    const { replicas, outcomeOf } = await setUp(deploy, 1, test);
    test.expect(await outcomeOf(() => replicas[0]!.kill())).toEqual(NO_HARM);
  });

  it.for([1, 2])('loses nothing in a planned failover with %i replicas', async (count, test) => {
    const { failOver, outcomeOf } = await setUp(deploy, count, test);
    test.expect(await outcomeOf(failOver)).toEqual(NO_HARM);
  });

  it('loses nothing when the primary dies while its replica lags', async (test) => {
    const { deployment, outcomeOf } = await setUp(deploy, 1, test);
    test.expect(await outcomeOf(() => crashAheadOfReplicas(deployment))).toEqual(NO_HARM);
  });
});

describe.concurrent('behind a plain URL', () => {
  const deploy = DEPLOYMENTS['a plain URL'];

  it('loses every kind in a planned failover with a count of 0', async (test) => {
    const { failOver, outcomeOf } = await setUp(deploy, 1, test);
    const { broken } = await outcomeOf(failOver, UNCONFIRMED);
    test.expect(broken).toEqual(Object.keys(KINDS).sort());
  });

  it('protects a client that starts just after the replica has been promoted', async (test) => {
    const { primary, replicas, failOver, client } = await setUp(deploy, 1, test);
    await client().withLock('earlier', () => {});
    await replicas[0]!.admin.replicaof('NO', 'ONE');
    await until(async () => (await primary.info('connected_slaves')) === '0');

    const call = client().getLock('job').lock();
    await until(() => primary.admin.exists('job'));
    await failOver();
    await call;
    test.expect(await client().getLock('job').tryLock()).toBeNull();
  });

  it('keeps handing a hot lock on in memory, and stops when the replica does', async (test) => {
    const { primary, replicas, client } = await setUp(deploy, 1, test);
    const locks = client();
    const counts = { grants: 0, isOver: false };
    const callers = Array.from({ length: 32 }, async () => {
      while (!counts.isOver)
        await locks.withLock('hot', { waitTime: Infinity }, () => counts.grants++);
    });
    const commands = async (name: string) =>
      Number(
        new RegExp(`cmdstat_${name}:calls=(\\d+)`).exec(
          await primary.admin.info('commandstats'),
        )?.[1],
      );
    await until(
      async () => counts.grants > 1000 && counts.grants > 2 * (await commands('evalsha')),
    );

    replicas[0]!.freeze();
    const afterWaits = async (count: number) => {
      const before = await commands('wait');
      await until(async () => (await commands('wait')) >= before + count);
      return counts.grants;
    };
    const stoppedAt = await afterWaits(5);
    test.expect(await afterWaits(3)).toBe(stoppedAt);
    counts.isOver = true;
    replicas[0]!.thaw();
    await Promise.all(callers);
  });
});
