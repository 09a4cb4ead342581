// A process that takes one lock of every kind, and says how each call ends.
import { connect } from '../../support/clients.js';
import { aborted } from '../../support/promises.js';
import { leasedKinds } from './kinds.js';

const { address, names, lease } = JSON.parse(process.argv[2]!);
const locks = connect(address, { watchdogTimeout: lease });

await Promise.all(
  leasedKinds.map(async (kind) => {
    const name = names[kind.name];
    await kind.prepare?.(locks, name);
    const call = kind.open(locks, name).withLock({ waitTime: Infinity }, ({ signal }) => {
      process.send!(`holds ${kind.name}`);
      return aborted(signal);
    });
    const outcome = await call.catch((error) => error.code);
    process.send!({ type: `ended ${kind.name}`, outcome });
  }),
);
await locks.close();
process.disconnect();
