import { globalClock } from '../../../../time/clock.js';
import type { ServerInfo } from './info.js';

/** From this share of `maxmemory` on, a server that evicts keys grants nothing. */
export const NEARLY_FULL = 0.9;
/** No server takes in more. So memory that is free now stays free for a known time. */
const MAX_BYTES_PER_MS = 1_000_000;
/** How long other clients need to see a loss and tell their holders. */
const MIN_LOSS_HOLD_MS = 3000;
/** ioredis waits as long as an outage has lasted before it reconnects, up to about 5 s. */
export const MAX_LOSS_HOLD_MS = 6000;
/** A full server evicts all the time, and each report makes the client check all its leases. */
const REPORT_INTERVAL_MS = 500;

/** When a client saw that keys were lost. */
export interface DataLoss {
  readonly seenAt: number;
  /** The same time by the clock that claims are dated with, which a test may fake. */
  readonly claimTime: number;
}

/** Notices that a server has lost keys, by a restart or by eviction, or is about to. */
export class DataLossWatch {
  /** Until then, a holder elsewhere may not know that its lock is gone, so grants are held back. */
  holdsGrantsUntil = 0;
  /** Why nothing may be granted now. */
  refusal: string | undefined;
  /** For how long the last reading shows that nothing is being evicted. */
  safeForMs = Infinity;
  lastLoss: DataLoss | undefined;
  private last: { readonly info: ServerInfo; readonly time: number } | undefined;
  private reportedAt = -Infinity;
  private hasUnreportedLoss = false;

  constructor(private readonly ignoresEviction: boolean) {}

  get mayEvict(): boolean {
    return this.safeForMs < Infinity;
  }

  /** Gives whether this client should check its leases now. */
  update(info: ServerInfo, time: number, isNewConnection: boolean): boolean {
    const { last } = this;
    this.last = { info, time };
    if (last && last.info.runId !== info.runId) {
      const gapMs = time - last.time;
      // On one connection, another run id comes from a proxy that asks any of its shards.
      if (isNewConnection && !continues(info, last.info, gapMs)) this.onLoss(time, gapMs);
    } else if (last && info.evictedKeys > last.info.evictedKeys && !this.ignoresEviction) {
      this.onLoss(time, 0);
    }
    this.checkMemory(info);

    if (!this.hasUnreportedLoss || time < this.reportedAt + REPORT_INTERVAL_MS) return false;
    [this.hasUnreportedLoss, this.reportedAt] = [false, time];
    return true;
  }

  private onLoss(time: number, outageMs: number): void {
    this.holdsGrantsUntil = time + Math.min(Math.max(outageMs, MIN_LOSS_HOLD_MS), MAX_LOSS_HOLD_MS);
    this.lastLoss = { seenAt: time, claimTime: globalClock.now() };
    this.hasUnreportedLoss = true;
  }

  private checkMemory({ evictionPolicy, usedBytes, maxBytes }: ServerInfo): void {
    const evicts = evictionPolicy !== undefined && !this.ignoresEviction;
    this.safeForMs = evicts ? (maxBytes - usedBytes) / MAX_BYTES_PER_MS : Infinity;
    this.refusal =
      evicts && usedBytes >= NEARLY_FULL * maxBytes
        ? `is nearly full, and with maxmemory-policy ${evictionPolicy} it can evict a held lock, ` +
          'so nothing is granted. Set maxmemory-policy noeviction, free some memory, or keep locks ' +
          "on another server. To accept a second holder instead, set eviction: 'ignore'."
        : undefined;
  }
}

/** Whether another server continues the writes of `former`, which was read `gapMs` before. */
function continues(info: ServerInfo, former: ServerInfo, gapMs: number): boolean {
  const isSameHistory = !!info.replicationId && info.replicationId === former.replicationId;
  // `former` was a replica of this primary, which would have another id if it had restarted.
  if (isSameHistory && !info.isReplica) return true;
  if (!isSameHistory && info.formerReplicationId !== former.replicationId) return false;
  // A server that has restarted from a snapshot names these ids too. Its uptime is a difference of
  // whole seconds, so it can be nearly one too many.
  return info.hasFollowed || (info.uptimeSeconds - 1) * 1000 > gapMs;
}
