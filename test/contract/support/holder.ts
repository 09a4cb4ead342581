// A process that takes one lock of each kind that it has a name for, and says how each call ends.
import { connect } from '../../support/clients.js';
import { aborted } from '../../support/promises.js';
import { leasedKinds } from './kinds.js';

const { address, names, lease } = JSON.parse(process.argv[2]!);
const options = { watchdogTimeout: lease };
const locks = address.postgres
  ? (await import('../../support/postgres-clients.js')).connectToPostgres(address.postgres, options)
  : connect(address, options);

await Promise.all(
  leasedKinds
    .filter(({ name }) => name in names)
    .map(async (kind) => {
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
