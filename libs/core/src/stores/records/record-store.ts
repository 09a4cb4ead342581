import { RULES } from '../../kinds/rules.js';
import { exchangeWaits } from '../../kinds/waits.js';
import type { Handoff } from '../../model/claim.js';
import { LockUsageError } from '../../model/errors.js';
import type { KindRules } from '../../model/kind-rules.js';
import type { RecordedWaits, WaitReport } from '../../model/recorded-waits.js';
import type { Settings } from '../../model/settings.js';
import type { LocalQueue, StoreQueue } from '../../model/store-queue.js';
import type { Primitives, Store } from '../../model/store.js';
import type { Clock } from '../../time/clock.js';
import { noCountWarner } from '../shared/no-count.js';
import { Places } from '../shared/places.js';
import { Confirmations } from '../shared/turns/confirmations.js';
import type { HandoffServices } from '../shared/turns/local-handoff.js';
import { openQueue } from '../shared/turns/turns.js';
import { RecordLatch, RecordPermits, RecordSemaphore } from './kinds/counters.js';
import { RecordJob } from './kinds/job.js';
import { RecordLock } from './kinds/lock.js';
import type { RecordServices } from './kinds/primitive.js';
import type { Records } from './records.js';

/** Every other kind is a `RecordLock`. */
const CLASSES = {
  job: RecordJob,
  semaphore: RecordSemaphore,
  fairSemaphore: RecordSemaphore,
  permit: RecordPermits,
  fairPermit: RecordPermits,
  latch: RecordLatch,
};

/** The next caller's attempt goes into the write of the release. The rules still say who is first. */
class OneWritePerGrant extends Places {
  override handoffOf(): Handoff {
    return this.queue.waitMode === 'none' ? 'none' : 'local';
  }
}

/** Every kind, as its rules applied to records. */
export class RecordStore implements Store {
  private readonly services: RecordServices;
  private readonly turns: HandoffServices;

  constructor(
    private readonly records: Records,
    settings: Pick<Settings, 'fencing' | 'commandTimeoutMs' | 'logger'>,
    clock: Clock,
    /** In memory there is no server to lose, so a plain lock can stand in for a RedLock. */
    private readonly hasRedLocks: boolean,
  ) {
    const warnOfNoCount = noCountWarner((warning) =>
      settings.logger.warn(`The lock store ${warning}`),
    );
    this.services = { records, settings, warnOfNoCount };
    this.turns = { clock, confirmations: new Confirmations(clock) };
  }

  open<Row extends keyof Primitives>(kind: Row, name: string, limit?: number): Primitives[Row] {
    const rules = RULES[kind];
    if (rules.kind === 'red' && !this.hasRedLocks) {
      throw new LockUsageError(
        'A RedLock needs independent Redis servers, and this client has a store instead. Use getLock(), or getFencedLock().',
      );
    }
    const Class = kind in CLASSES ? CLASSES[kind as keyof typeof CLASSES] : RecordLock;
    return new Class(this.services, name, rules, limit) as never;
  }

  openQueue(rules: KindRules, queue: LocalQueue): StoreQueue {
    const attemptsWithRelease = rules.kind === 'fair' || rules.kind === 'write';
    return attemptsWithRelease ? new OneWritePerGrant(queue) : openQueue(rules, queue, this.turns);
  }

  exchangeWaits(request: WaitReport): Promise<RecordedWaits> {
    return this.records.apply({
      name: 'rlock:waits',
      rule: exchangeWaits,
      request,
      needsExactTime: true,
    });
  }

  ping(): Promise<void> {
    return this.records.ping();
  }

  close(): void | Promise<void> {
    return this.records.close();
  }
}
