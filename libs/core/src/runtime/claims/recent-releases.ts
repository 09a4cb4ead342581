/** A release that is older than this has reached the replicas, or they are of no use. */
const RECENT_MS = 15_000;

/** When `newer` is full or too old, it replaces `older`. */
interface Generations<Release> {
  readonly older: readonly Release[];
  readonly newer: Release[];
  readonly newerSince: number;
}

/**
 * The releases that a failover could undo. Each shard has its own, because the other shards go on
 * releasing until a dead primary is replaced.
 */
export class RecentReleases<Release> {
  private readonly byShard = new Map<string | undefined, Generations<Release>>();

  /** It keeps at least the last `limit` of each shard. */
  constructor(private readonly limit: number) {}

  add(release: Release, shard: string | undefined, time: number): void {
    const kept = this.byShard.get(shard);
    if (kept && kept.newer.length < this.limit && time - kept.newerSince <= RECENT_MS) {
      kept.newer.push(release);
    } else {
      this.byShard.set(shard, { older: kept?.newer ?? [], newer: [release], newerSince: time });
    }
  }

  /** Gives them all, each shard's oldest first, and forgets them. */
  takeAll(): Release[] {
    const releases = [...this.byShard.values()].flatMap(({ older, newer }) => older.concat(newer));
    this.byShard.clear();
    return releases;
  }
}
