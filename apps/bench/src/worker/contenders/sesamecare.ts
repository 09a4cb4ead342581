import { membersOf, type Connect, type Work } from '../client.js';
import { openConnection, strand, type Connection } from '../connections.js';
import { importPeer } from '../peer-package.js';

const { Redlock } = await importPeer<{
  Redlock: new (
    servers: Connection[],
    settings: object,
  ) => { using(names: string[], leaseMs: number, work: Work): Promise<void> };
}>('@sesamecare-oss/redlock');

export const connect: Connect = async ({ address, retryDelayMs, leaseMs = 30_000, size }) => {
  const redis = await openConnection(address);
  const redlock = new Redlock([redis], {
    retryCount: -1,
    retryDelay: retryDelayMs,
    // The default jitter is half of the default delay, so every delay keeps that proportion.
    retryJitter: retryDelayMs && retryDelayMs / 2,
  });
  return {
    lock(name) {
      const names = membersOf(name, { size });
      return (work) => redlock.using(names, leaseMs, work);
    },
    stranding: true,
    close: () => strand(redis),
  };
};
