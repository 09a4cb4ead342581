import type { World } from './world.js';

/** A client need not repeat the release of a lease that is about to end by its own clock. */
const ENDING_MS = 100;

/** A new primary takes over. It has every grant, and misses the last release of each lock. */
export function failOver({ server, network, timeline, report, replicas }: World): void {
  report.log?.('server', 'is replaced by a replica');
  for (const { connection, process } of replicas) {
    const missed = [...server.lastReleased].filter(([name, { claim, holder }]) => {
      // A pool has had other grants since, which a primary that missed this would not have.
      const isPool = holder.kind === 'permit' || holder.kind === 'limiter';
      return !isPool && connection.released.has(`${claim.owner} ${name}`);
    });
    for (const [name, { holder }] of missed) {
      const { holders, reservation } = server.record(name);
      const others = holders.filter(({ owner }) => owner !== holder.owner);
      server.records.change(name, { holders: [...others, holder], reservation: undefined });
      // Waiters subscribe anew on a new primary, and then try again.
      if (reservation) server.records.wake(name);
    }

    process.at(timeline.now + network.latency(), () => {
      if (connection.isClosed) return;
      report.log?.(process.name, 'reaches the new primary');
      for (const [name, { claim, holder }] of missed) {
        // A renewal may have made the lease longer than its client knew when it released.
        if (
          holder.grantedAt + claim.leaseMs <= timeline.epochMs + ENDING_MS ||
          connection.hasTimedOut
        )
          continue;
        connection.claims.unreleased.add(`${claim.owner} ${name}`);
      }
      connection.announceFailover();
    });
  }
}
