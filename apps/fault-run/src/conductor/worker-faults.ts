import { setTimeout as sleep } from 'node:timers/promises';
import { LEASE_MS } from '../connect.js';
import type { Random } from '../random.js';
import type { Seat } from './seat.js';

/** Strikes one worker, and resolves when it has been healed. */
type WorkerFault = (seat: Seat, random: Random) => Promise<void>;

/** From a blip to an outage that outlasts every lease. */
export function outageMs(random: Random): number {
  return random.between(LEASE_MS / 6, LEASE_MS * 1.7);
}

export function outage(random: Random): Promise<void> {
  return sleep(outageMs(random));
}

export const WORKER_FAULTS: Readonly<Record<string, WorkerFault>> = {
  async 'killed worker'(seat) {
    await seat.kill();
    await seat.fill();
  },

  /** At once, it is likely to meet an outage. Otherwise it meets a job and a leader at work. */
  async 'orderly shutdown'(seat, random) {
    await seat.shutDown(random.chance(0.3) ? 0 : 4 * LEASE_MS);
    await seat.fill();
  },

  async 'frozen worker'(seat, random) {
    const thaw = seat.freeze();
    await outage(random);
    thaw();
  },

  /** The server runs the commands, and the client, which hears nothing, sends them again. */
  async 'lost replies'({ proxies }, random) {
    for (let drops = random.between(3, 8); drops > 0; drops--) {
      const dropped = Promise.race(proxies.map((proxy) => proxy.dropNextReply()));
      await Promise.race([dropped, sleep(LEASE_MS / 3)]);
      await sleep(random.between(20, 120));
    }
    for (const proxy of proxies) proxy.resume();
  },

  async 'cut link'({ proxies }, random) {
    const struck = someOrAll(proxies, random);
    for (const proxy of struck) proxy.refuse();
    await outage(random);
    for (const proxy of struck) proxy.resume();
  },

  /** What was held back arrives late, or never. */
  async 'silent link'({ proxies }, random) {
    const struck = someOrAll(proxies, random);
    const manner = random.pick(['silence', 'holdRequests', 'holdReplies'] as const);
    const endsCut = random.chance(0.5);
    for (const proxy of struck) proxy[manner]();
    await outage(random);
    for (const proxy of struck) {
      if (endsCut) proxy.cut();
      proxy.resume();
    }
  },

  /** As by a NAT that has forgotten them. They never come back, and new ones work. */
  async 'dropped connections'({ proxies }, random) {
    for (const proxy of someOrAll(proxies, random)) proxy.dropSilently();
  },
};

function someOrAll<Item>(items: readonly Item[], random: Random): Item[] {
  const count = random.chance(0.5) ? items.length : Math.ceil(items.length / 2);
  return random.sample(items, count);
}
