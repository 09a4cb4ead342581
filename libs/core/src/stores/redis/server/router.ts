import slotOf from 'cluster-key-slot';
import type { Cluster, Redis } from 'ioredis';
import { ignore } from '../../../model/support.js';
import { addressOf, nodeAt, primariesOf } from './connection.js';
import {
  addressOfSlot,
  countSlots,
  isCluster,
  refreshSlots,
  SLOTS_EVENT,
} from './driver/internals.js';
import type { Link } from './link.js';
import type { DataLossWatch } from './primary/data-loss.js';
import { type Deployment, Primary } from './primary/primary.js';

/** Enough names to reach a primary that has a hundredth of the slots. */
const NAMES_TO_TRY = 1000;

/** Says which primary gets a script. */
export interface Router {
  /** How many commands await their answers. */
  readonly load: number;
  /** Nothing while a cluster's slots are not known. `address` is from a redirection. */
  primaryFor(slot: number, address?: string): Primary | undefined;
  /** Every primary that a key which starts with `stem` can be on, each with such a key. */
  everyPrimary(stem: string): (readonly [Primary, key: string])[];
  /** A script has failed in a way that may mean that its slot is elsewhere now. */
  refresh(): void;
  start(): void;
  close(): void;
}

export function routerFor(main: Link, recordKey: string, deployment: Deployment): Router {
  const { client } = main;
  if (isCluster(client)) return new ClusterRouter(client, recordKey, deployment);
  const connect = (): Redis =>
    deployment.sides.open(client, deployment.settings.commandTimeoutMs, { failoverDetector: true });
  const route = { main, connect, recordKey: () => recordKey, refresh: ignore };
  const primary = new Primary(route, deployment);
  return {
    get load() {
      return primary.load;
    },
    primaryFor: () => primary,
    everyPrimary: (key) => [[primary, key]],
    refresh: ignore,
    start: () => primary.start(),
    close: () => primary.close(),
  };
}

/**
 * Takes the slots from the user's `Cluster`, and has a connection of its own to each primary in use.
 * WAIT must follow a script on its connection, which `Cluster` does not say or promise.
 */
class ClusterRouter implements Router {
  private readonly byAddress = new Map<string, Primary>();
  private addressBySlot: readonly (string | undefined)[] = [];
  private isClosed = false;

  constructor(
    private readonly cluster: Cluster,
    private readonly recordKey: string,
    private readonly deployment: Deployment,
  ) {}

  get load(): number {
    let load = 0;
    for (const primary of this.byAddress.values()) load += primary.load;
    return load;
  }

  primaryFor(slot: number, redirectedTo?: string): Primary | undefined {
    const { cluster } = this;
    if (cluster.status === 'wait') cluster.connect().catch(ignore);
    const address = redirectedTo ? this.mapped(redirectedTo) : addressOfSlot(cluster, slot);
    return address === undefined ? undefined : (this.byAddress.get(address) ?? this.open(address));
  }

  everyPrimary(stem: string): (readonly [Primary, string])[] {
    return primariesOf(this.cluster).flatMap((node) => {
      const key = this.keyOn(addressOf(node), stem);
      const primary = key && this.primaryFor(slotOf(key));
      return primary ? [[primary, key] as const] : [];
    });
  }

  refresh(): void {
    refreshSlots(this.cluster);
  }

  start(): void {
    this.cluster.on(SLOTS_EVENT, this.onSlots).on('end', this.onEnd);
    this.onSlots();
  }

  close(): void {
    this.isClosed = true;
    this.cluster.off(SLOTS_EVENT, this.onSlots).off('end', this.onEnd);
    for (const primary of this.byAddress.values()) primary.close();
  }

  private open(address: string, losses?: DataLossWatch): Primary | undefined {
    const { cluster, deployment } = this;
    const nodeLike = (): Redis | undefined => nodeAt(cluster, address) ?? cluster.nodes()[0];
    let like = nodeLike();
    if (!like || this.isClosed || cluster.status === 'end') return undefined;
    const colon = address.lastIndexOf(':');
    const at = { host: address.slice(0, colon), port: Number(address.slice(colon + 1)) };
    const connect = (): Redis => {
      // Looked up each time, since the user may have changed the password.
      like = nodeLike() ?? like!;
      const { commandTimeoutMs } = deployment.settings;
      return deployment.sides.open(like, commandTimeoutMs, { ...at, readOnly: false });
    };
    const recordKey = (): string | undefined => this.keyOn(address, this.recordKey);
    const route = { main: undefined, connect, recordKey, refresh: () => this.refresh() };
    const primary = new Primary(route, deployment, losses);
    this.byAddress.set(address, primary);
    primary.start();
    return primary;
  }

  private readonly onSlots = (): void => {
    const before = this.addressBySlot;
    const { cluster } = this;
    const length = Math.max(countSlots(cluster), before.length);
    const after = Array.from({ length }, (_, slot) => addressOfSlot(cluster, slot) ?? before[slot]);
    this.addressBySlot = after;
    for (const [address, primary] of [...this.byAddress]) {
      if (after.includes(address)) continue;
      const successor = after[before.indexOf(address)];
      // One that never had a slot is the target of a migration.
      if (!successor && (primary.load > 0 || !primary.confirmer.isEmpty)) continue;
      this.byAddress.delete(address);
      // A node that restarts may come back at another address.
      if (successor && !this.byAddress.has(successor)) this.open(successor, primary.losses);
      primary.retire();
    }
    const hasMoved = before.some((address, slot) => address && address !== after[slot]);
    if (hasMoved) this.deployment.onLeasesInDoubt();
  };

  /** Our connections must not keep the process alive once the user has closed the cluster. */
  private readonly onEnd = (): void => {
    const primaries = [...this.byAddress.values()];
    this.byAddress.clear();
    for (const primary of primaries) primary.retire();
  };

  /** Nothing if there is none, as when the prefix has a hash tag of another primary. */
  private keyOn(address: string, stem: string): string | undefined {
    for (let number = 0; number < NAMES_TO_TRY; number++) {
      const key = `${stem}:${number}`;
      if (addressOfSlot(this.cluster, slotOf(key)) === address) return key;
    }
    return undefined;
  }

  private mapped(address: string): string {
    const { natMap } = this.cluster.options;
    const node = typeof natMap === 'function' ? natMap(address) : natMap?.[address];
    return node ? `${node.host}:${node.port}` : address;
  }
}
