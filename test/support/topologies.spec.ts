import { Redis } from 'ioredis';
import { describe, expect, it } from 'vitest';
import { startCluster, startReplicated, startSentinel } from './topologies.js';

describe.concurrent('topologies', { timeout: 120_000 }, () => {
  it('has replicas that confirm a write at once', async () => {
    const { primary } = await startReplicated(2);
    await primary.admin.set('key', 'value');
    expect(await primary.admin.wait(2, 5000)).toBe(2);
    expect(await primary.admin.keys('*')).toEqual(['key']);
  });

  it('fails a Sentinel set over both ways, and revives the dead', async () => {
    const set = await startSentinel({ downAfter: 3000 });
    const client = new Redis({ ...set.options, maxRetriesPerRequest: null }).on('error', () => {});
    try {
      await client.incr('count');
      const graceful = await set.failover('graceful');
      expect(graceful.to).not.toBe(graceful.from);
      expect(await client.incr('count')).toBe(2);
      await client.wait(2, 5000);

      const killed = await set.failover('kill');
      expect(killed.from).toBe(graceful.to);
      expect(await client.incr('count')).toBe(3);
      await set.revive(killed.from);
      expect(await killed.from.admin.get('count')).toBe('3');
    } finally {
      client.disconnect();
    }
  });

  it('moves a Cluster slot key by key, fails over both ways, and revives the dead', async () => {
    const cluster = await startCluster({ replicas: 1, nodeTimeout: 3000 });
    const client = cluster.connect();
    await client.mset('{a}1', 'one', '{a}2', 'two');

    const move = await cluster.beginSlotMove('a');
    const [moved] = await move.moveKeys(1);
    await expect(move.from.admin.get(moved!)).rejects.toThrow(/^ASK/);
    await move.finish();
    expect(await cluster.primaryOf('a')).toBe(move.to);

    const graceful = await cluster.failover('a', 'graceful');
    expect(graceful.from).toBe(move.to);
    await cluster.settled();
    const killed = await cluster.failover('a', 'kill');
    expect(killed.to).toBe(move.to);
    await cluster.revive(killed.from);
    expect(await cluster.replicasOf(killed.to)).toHaveLength(1);
    expect(await killed.to.admin.mget('{a}1', '{a}2')).toEqual(['one', 'two']);
  });
});
