import { Cluster, Redis } from 'ioredis';
import { HOST, type Address } from './client.js';

export type Connection = Redis | Cluster;

interface Driver {
  readonly Redis: typeof Redis;
  readonly Cluster: typeof Cluster;
}

let sent = 0;

/** How many commands this process's lock client has sent, on all of its connections. */
export function commandsSent(): number {
  return sent;
}

export function countCommand(): void {
  sent++;
}

/** Counts at the driver, which also covers the connections that a library opens for itself. */
export function countCommands({ prototype }: typeof Redis): void {
  // oxlint-disable-next-line typescript/unbound-method -- it is called with its receiver below
  const send = prototype.sendCommand;
  prototype.sendCommand = function (command, stream) {
    if (this !== uncounted) sent++;
    return send.call(this, command, stream);
  };
}

export async function openConnection(
  { port, cluster }: Address,
  driver: Driver = { Redis, Cluster },
): Promise<Connection> {
  const connection = cluster
    ? new driver.Cluster([{ host: HOST, port }])
    : new driver.Redis(port, HOST);
  await connection.ping();
  return connection;
}

let uncounted: Connection | undefined;

/** The connection of the guarded work, which is no part of any lock's cost. */
export async function workConnection(address: Address): Promise<Connection> {
  uncounted ??= await openConnection(address);
  return uncounted;
}

/**
 * Closes connections so that later commands hang, where they would otherwise fail. A retry loop
 * then stops for good, and cannot take CPU from the next contender's slice.
 */
export async function strand(...connections: Connection[]): Promise<void> {
  const lastReplies = connections.map((connection) => connection.ping());
  for (const connection of connections) connection.sendCommand = () => new Promise(() => {});
  // A command that is still in flight would be rejected, and not every peer handles that.
  await Promise.all(lastReplies);
  for (const connection of connections) connection.disconnect();
}
