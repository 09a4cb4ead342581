import type { ReplicaInfo, ServerInfo } from './info.js';

/**
 * How long writes wait for a replica that has gone or fallen behind. If it was promoted, the
 * Sentinels name it as the primary within about two seconds.
 */
export const PAUSE_MS = 3500;
/** A replica is listed as online while it loads its copy. Less than this loads within the pause. */
const SLOW_TO_LOAD_BYTES = 50_000_000;

type Member =
  /** Every write waits for it. The primary had reached the offset `target` at the time `since`. */
  | {
      readonly state: 'counted';
      readonly target: number;
      readonly since: number;
      readonly isBehind: boolean;
      readonly isLoading: boolean;
    }
  /** It is no longer listed, so it may be the primary now. Nothing is confirmed. */
  | { readonly state: 'missing'; readonly since: number }
  /** Writes go on without it, until it reaches the offset that the primary had a reading ago. */
  | { readonly state: 'lagging'; readonly target: number; readonly isLoading: boolean };

/** Which replicas of one server must confirm a write. Any may be promoted, so it starts as all. */
export class ReplicaSet {
  /** How many must have a write. */
  required = 0;
  hasMissing = false;
  private readonly members = new Map<string, Member>();

  /** `known`: the replicas that other clients have seen on this server. */
  constructor(known: readonly string[], time: number) {
    for (const address of known) this.members.set(address, { state: 'missing', since: time });
    this.recount();
  }

  get addresses(): string[] {
    return [...this.members.keys()].sort();
  }

  /** Whether replicas are listed, and all have been waited for in vain. */
  get areAllLagging(): boolean {
    return this.required > 0 && this.count('lagging') === this.members.size;
  }

  update(info: ServerInfo, time: number): void {
    const listed = new Set(info.replicas.map(({ address }) => address));
    for (const [address, { state }] of this.members) {
      const hasGone = state !== 'missing' && !listed.has(address);
      if (hasGone) this.members.set(address, { state: 'missing', since: time });
    }
    for (const replica of info.replicas) {
      // One that is being sent the data again cannot confirm, and has not been promoted.
      if (!replica.isOnline) this.members.delete(replica.address);
      else this.members.set(replica.address, this.nextState(replica, info, time));
    }
    this.recount();
  }

  hasOverdue(time: number): boolean {
    return [...this.members.values()].some((member) => isOverdue(member, time));
  }

  /** Call it once it is clear that this server was still the primary after `time`. */
  stopWaitingForOverdue(time: number): void {
    for (const [address, member] of this.members) {
      if (!isOverdue(member, time)) continue;
      if (member.state !== 'counted') this.members.delete(address);
      else this.members.set(address, { ...member, state: 'lagging' });
    }
    this.recount();
  }

  private nextState(replica: ReplicaInfo, info: ServerInfo, time: number): Member {
    const member = this.members.get(replica.address);
    const isLoading = replica.offset === 0 && info.usedBytes > SLOW_TO_LOAD_BYTES;
    if (member && member.state !== 'missing' && replica.offset < member.target) {
      return member.state === 'lagging'
        ? { state: 'lagging', target: info.offset, isLoading }
        : { ...member, isLoading };
    }
    // So that a client that has just started does not wait again for one that is long silent.
    const since = time - 1000 * Math.max(0, replica.silentSeconds - 1);
    const isBehind = replica.offset < info.offset;
    return { state: 'counted', target: info.offset, since, isBehind, isLoading };
  }

  private recount(): void {
    // A replica that is online can be promoted, so a write must not be on the primary alone.
    const needsOne = [...this.members.values()].some(
      (it) => it.state === 'lagging' && !it.isLoading,
    );
    this.required = Math.max(this.members.size - this.count('lagging'), Number(needsOne));
    this.hasMissing = this.count('missing') > 0;
  }

  private count(state: Member['state']): number {
    return [...this.members.values()].filter((member) => member.state === state).length;
  }
}

function isOverdue(member: Member, time: number): boolean {
  if (member.state === 'lagging' || (member.state === 'counted' && !member.isBehind)) return false;
  return time - member.since >= PAUSE_MS;
}
