import { inspect } from 'node:util';
import { connect } from '../connect.js';
import { GuardedStore } from '../history/guarded-store.js';
import { Journal } from '../history/journal.js';
import { Random } from '../random.js';
import { breakOnPurpose } from './break-on-purpose.js';
import { Caller, type Workbench } from './caller.js';
import { habitsOf } from './habits.js';
import type { Order, Reply, WorkerSettings } from './protocol.js';

const settings = JSON.parse(process.argv[2]!) as WorkerSettings;
const journal = new Journal(settings.directory, settings.name, BigInt(settings.origin));
const reply = (message: Reply): void => void process.send!(message);

// An unhandled rejection arrives here too.
process.on('uncaughtException', (error) => {
  journal.record({ type: 'unhandled', message: inspect(error) });
});

const connection = connect(settings.client);
if (settings.broken) breakOnPurpose(connection.client);
const habits = habitsOf(connection.client, settings);

let { stage } = settings;
let stopping = false;
let grants = 0;
let unserved = new Set<string>();

const bench: Workbench = {
  journal,
  store: new GuardedStore(settings.directory),
  onGrant: () => grants++,
  onServed(caller) {
    if (unserved.delete(caller) && unserved.size === 0) reply({ type: 'served' });
  },
};

journal.record({ type: 'started', callers: [...habits.keys()] });
const loops = Array.from(habits, async ([name, habit]) => {
  const caller = new Caller(name, new Random(`${settings.seed}/${settings.name}/${name}`), bench);
  const step = (): Promise<void> => habit(caller, stage);
  do await caller.attempt(step);
  while (!isStopping());
});

function isStopping(): boolean {
  return stopping;
}

async function obey(order: Order): Promise<void> {
  switch (order.type) {
    case 'stage':
      stage = order.stage;
      return;
    case 'watch':
      unserved = new Set(habits.keys());
      return;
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
      stopping = true;
      await connection.close();
      return process.disconnect();
  }
}

process.on('message', (order: Order) => void obey(order));
reply({ type: 'started' });
