import { subscribe } from 'node:diagnostics_channel';
import { setTimeout as sleep } from 'node:timers/promises';
import { inspect } from 'node:util';
import { connect, SHUTDOWN_TIMEOUT_MS } from '../connect.js';
import { GuardedStore } from '../history/guarded-store.js';
import { Journal } from '../history/journal.js';
import { Random } from '../random.js';
import { Caller, type Workbench } from './caller.js';
import { habitsOf } from './habits.js';
import { loadLibrary } from './library.js';
import { Probe } from './probe.js';
import type { Order, Reply, WorkerSettings } from './protocol.js';
import { TicketOffers } from './tickets.js';

const settings = JSON.parse(process.argv[2]!) as WorkerSettings;
const journal = new Journal(settings.directory, settings.name, BigInt(settings.origin));
const reply = (message: Reply): void => {
  // Callers may outlast a shutdown.
  if (process.connected) process.send!(message);
};

// An unhandled rejection arrives here too.
process.on('uncaughtException', (error) => {
  journal.record({ type: 'unhandled', message: inspect(error) });
});

subscribe('net.client.socket', () => journal.record({ type: 'connecting' }));

const library = await loadLibrary(settings);
const connections = settings.clients.map((client) => connect(library, client));
const { routes, options } = settings.clients[0]!;
const clients = connections.map(({ client }) => client);
// Loaded only here, because it imports today's library.
const bugs = settings.broken ? await import('./break-on-purpose.js') : undefined;
bugs?.breakOnPurpose(clients[0]!);
const offers = new TicketOffers(reply);
const habits = habitsOf(clients, settings, offers, library);
if (bugs) clients.push(bugs.deadClient(Object.values(routes)[0]!));
const probes = clients.map(
  (client, index) => new Probe(`client-${index + 1}`, client, settings, journal),
);

let { stage } = settings;
let stopping = false;
let grants = 0;
let unserved = new Set<string>();

const bench: Workbench = {
  journal,
  store: new GuardedStore(settings.directory),
  tasks: new Map(),
  onGrant: () => grants++,
  onServed,
};

const promised = { callers: [...habits.keys()], clients: probes.map(({ name }) => name) };
journal.record({ type: 'started', ...promised, outageTimeoutMs: options.outageTimeout });
const loops = Array.from(habits, async ([name, habit]) => {
  const caller = new Caller(name, new Random(`${settings.seed}/${settings.name}/${name}`), bench);
  const step = (): Promise<void> => habit(caller, stage);
  do await caller.attempt(step);
  while (!isStopping());
});

function isStopping(): boolean {
  return stopping;
}

function onServed(name: string): void {
  if (unserved.delete(name) && unserved.size === 0) reply({ type: 'served' });
}

async function watch(): Promise<void> {
  const watched = (unserved = new Set([...promised.callers, ...promised.clients]));
  const isWanted = (): boolean => unserved === watched && !stopping;
  await Promise.all(
    probes.map(async (probe) => {
      await probe.untilAnswered(isWanted);
      if (isWanted()) onServed(probe.name);
    }),
  );
}

/** Whether it leads, and a run of a job has begun since, which shows that Redis is answering. */
function isInMidWork(): boolean {
  const tasks = [...bench.tasks.values()];
  return tasks.includes('leader') && tasks.at(-1) === 'job';
}

async function shutDown(withinMs: number): Promise<void> {
  const latest = journal.now() + (habits.has('batch:job') ? withinMs : 0);
  while (!isInMidWork() && journal.now() < latest) await sleep(2);
  journal.record({ type: 'closing', timeoutMs: SHUTDOWN_TIMEOUT_MS });
  await close();
  journal.record({ type: 'closed' });
}

async function close(): Promise<void> {
  stopping = true;
  await Promise.all(connections.map((connection) => connection.close()));
  process.disconnect();
}

async function obey(order: Order): Promise<void> {
  switch (order.type) {
    case 'stage':
      stage = order.stage;
      return;
    case 'ticket':
      return offers.receive(order);
    case 'watch':
      return watch();
    case 'tally':
      reply({ type: 'tally', grants });
      grants = 0;
      return;
    case 'stop':
      stopping = true;
      await Promise.all(loops);
      journal.record({ type: 'stopped' });
      return reply({ type: 'stopped' });
    case 'close':
      return close();
    case 'shutDown':
      return shutDown(order.withinMs);
  }
}

process.on('message', (order: Order) => void obey(order));
reply({ type: 'started' });
