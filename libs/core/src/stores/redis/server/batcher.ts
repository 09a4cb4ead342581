import { setImmediate } from 'node:timers';
import { realClock } from '../../../time/clock.js';
import {
  Batch,
  ScriptCall,
  type Confirmation,
  type Decode,
  type Destination,
  sendAll,
} from './batch.js';
import { BATCH_WEIGHT, ORDINARY_WEIGHT, type Operation, type Script } from './script.js';

/** On a cluster few operations share a slot, so a write to the sockets carries this many scripts. */
const SCRIPTS_PER_WRITE = 48;
/** One that Redis runs or waits on, and one that it can start next. */
const COMMANDS_TO_KEEP_BUSY = 2;

/** Gathers the operations of one tick into as few scripts as the endpoint allows, in order. */
export class Batcher {
  private unsent: Batch[] = [];
  private readonly introduced = new Set<Script>();
  private isScheduled = false;

  constructor(private readonly to: Destination) {}

  run<T>(
    operation: Operation,
    slot: number,
    keys: readonly string[],
    args: readonly string[],
    decode: Decode<T>,
    confirmation?: Confirmation,
  ): Promise<T> {
    return new Promise((resolve, reject) => {
      const weight = operation.weight ?? keys.length * ORDINARY_WEIGHT;
      const batch = this.batchFor(operation.script, weight, slot, keys[0]);
      batch.calls.push(
        new ScriptCall(operation, keys, args, decode, confirmation, resolve, reject),
      );
      batch.weight += weight;
      if (this.isLargeEnough(batch) || this.unsent.length >= SCRIPTS_PER_WRITE) this.flush();
      else this.flushSoon();
    });
  }

  flush(): void {
    const batches = this.unsent;
    if (batches.length === 0) return;
    this.unsent = [];
    // The first use carries the source, which spares the round trip of a NOSCRIPT.
    sendAll(batches, ({ script }) => {
      const isFirstUse = !this.introduced.has(script);
      if (isFirstUse) this.introduced.add(script);
      return isFirstUse;
    });
  }

  /** Half a batch goes out early if Redis would otherwise have nothing to do while Node fills it. */
  private isLargeEnough({ weight }: Batch): boolean {
    if (weight < BATCH_WEIGHT / 2) return false;
    return weight >= BATCH_WEIGHT || this.to.router.load < COMMANDS_TO_KEEP_BUSY;
  }

  private batchFor(script: Script, weight: number, slot: number, key: string | undefined): Batch {
    // A proxy sends a script to the shard of its first key, by a hash that need not be the slot.
    const mixesKeys = this.to.cluster || this.to.endpoint.isOneServer;
    const open = this.unsent.findLast(
      (batch) =>
        batch.slot === slot &&
        batch.script === script &&
        (mixesKeys || batch.calls.every(({ keys }) => keys[0] === key)),
    );
    if (open && open.weight + weight <= BATCH_WEIGHT) return open;
    const batch = new Batch(this.to, script, slot);
    this.unsent.push(batch);
    return batch;
  }

  /**
   * After the promises of this tick have run, so that all the callers that a reply woke are in.
   * While Redis is at work anyway, after all the timers and sockets of this turn of the loop.
   */
  private flushSoon(): void {
    if (this.isScheduled) return;
    this.isScheduled = true;
    if (this.to.router.load > 0) setImmediate(this.onTick);
    else realClock.nextTick(this.onTick);
  }

  private readonly onTick = (): void => {
    this.isScheduled = false;
    this.flush();
  };
}
