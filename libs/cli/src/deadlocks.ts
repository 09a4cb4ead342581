import { describeCycle, printable, engineOf } from '../../core/src/internal.js';
import type { Invocation } from './arguments.js';
import { EXIT } from './exit-codes.js';
import { asJson } from './output.js';
import type { Session } from './session.js';

/** Exits with 1 if it finds a deadlock, so that a monitor can run it. */
export async function deadlocks({ locks }: Session, { json }: Invocation): Promise<number> {
  const cycles = await engineOf(locks).deadlocks.findAll();
  if (json) console.log(asJson(cycles));
  else console.log(cycles.map((it) => printable(describeCycle(it))).join('\n') || 'No deadlocks.');
  return cycles.length > 0 ? EXIT.notDone : EXIT.done;
}
