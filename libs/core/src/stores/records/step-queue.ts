import { NoEffectError } from '../../model/claim.js';
import { LockError, LockUnavailableError } from '../../model/errors.js';
import { jittered, messageOf, runDetached } from '../../model/support.js';
import { type DeadlineQueue, Timer } from '../../time/deadline-queue.js';
import type { Admission } from './admission.js';
import type { AnyStep } from './apply-steps.js';
import type { Draft, RecordCopy } from './record-copy.js';

const MAX_STEPS_PER_WRITE = 256;
/** Someone wins each conflict, so only a long run of them needs a pause. */
const CONFLICTS_PER_PAUSE = 32;
const MAX_PAUSE_MS = 200;
/** The end of the time limit is counted apart, so that answers are still read after a stall. */
const LAST_PART = 0.1;

interface Pending {
  readonly step: AnyStep;
  readonly resolve: (answer: unknown) => void;
  readonly reject: (error: unknown) => void;
  deadline: number;
  state: 'waiting' | 'inLastPart' | 'settled';
  /** How many of the writes that had it in them have not been answered. */
  openWrites: number;
}

export interface StepQueueServices {
  readonly deadlines: DeadlineQueue;
  readonly admission: Admission;
  readonly timeoutMs: number;
}

const isPending = ({ state }: Pending): boolean => state !== 'settled';

/**
 * The steps of this process for one record. Those that wait are written together, and are applied
 * again after a conflict or a failure, until their time is up. As a timer, it fires then.
 */
export class StepQueue extends Timer {
  readonly keepsProcessAlive = true;
  private pending: Pending[] = [];
  private hasStarted = false;
  /** Rises when the store has taken too long. What it answers later is then ignored. */
  private generation = 0;
  /** When the read and the write that are under way began. */
  private roundStartedAt = 0;
  private failure: unknown;

  constructor(
    private readonly services: StepQueueServices,
    private copy: RecordCopy,
    private readonly onEmpty: (copy: RecordCopy) => void,
  ) {
    super();
  }

  add(step: AnyStep): Promise<unknown> {
    const deadline = this.now() + this.firstPartMs;
    return new Promise((resolve, reject) => {
      this.pending.push({ step, resolve, reject, deadline, state: 'waiting', openWrites: 0 });
      if (!step.isAttempt) this.start();
      else if (!this.hasStarted) this.services.admission.request(this);
    });
  }

  start(): void {
    if (this.hasStarted) return;
    this.hasStarted = true;
    const { admission } = this.services;
    admission.onStart();
    // Waiting to be admitted uses up the time limit only while the store answers no attempt.
    for (const it of this.pending)
      it.deadline = Math.max(it.deadline, admission.answeredAt + this.firstPartMs);
    const time = this.now();
    this.failAsOverdue(this.pending.filter(({ deadline }) => deadline <= time));
    // After a microtask, so that a release and the attempt behind it share a write. In no caller's
    // context, so that a store cannot find that caller's transaction there.
    runDetached(() => void Promise.resolve().then(() => this.run()));
  }

  fire(): void {
    const { deadlines, timeoutMs } = this.services;
    const time = this.now();
    const due = this.pending.filter(({ deadline }) => deadline <= time);
    const overdue = due.filter(({ state }) => state === 'inLastPart');
    this.failAsOverdue(overdue);
    for (const it of due.filter(isPending))
      [it.deadline, it.state] = [time + timeoutMs * LAST_PART, 'inLastPart'];
    // A round that has had little time goes on, or none could finish while old steps keep failing.
    const [first] = this.pending;
    const isStuck = overdue.length > 0 && time - this.roundStartedAt >= this.firstPartMs;
    if (first && !isStuck) return deadlines.set(this, first.deadline);
    this.generation++;
    this.copy = this.copy.anew();
    void this.run();
  }

  private async run(): Promise<void> {
    const { generation, services } = this;
    for (let [conflicts, failures] = [0, 0]; this.pending.length > 0;) {
      services.deadlines.set(this, this.pending[0]!.deadline);
      this.roundStartedAt = this.now();
      const batch = this.pending.slice(0, MAX_STEPS_PER_WRITE);
      let pauseMs = 0;
      try {
        conflicts = (await this.send(batch)) ? 0 : conflicts + 1;
        pauseMs = conflicts > 0 && conflicts % CONFLICTS_PER_PAUSE === 0 ? 1 : 0;
        failures = 0;
      } catch (error) {
        if (generation !== this.generation) return;
        this.failure = error;
        if (error instanceof LockError) this.fail(batch, error);
        else pauseMs = jittered(Math.min(2 ** failures++, MAX_PAUSE_MS));
      }
      if (pauseMs > 0)
        await new Promise<void>((resolve) => services.deadlines.after(pauseMs, resolve, true));
      if (generation !== this.generation) return;
    }
    services.deadlines.cancel(this);
    this.onEmpty(this.copy);
    services.admission.onEnd();
  }

  /** Says whether the steps have been answered. */
  private async send(asked: readonly Pending[]): Promise<boolean> {
    const { copy, generation } = this;
    let batch = asked;
    let draft = copy.guess(batch.map(({ step }) => step));
    if (!draft) {
      const now = await copy.read();
      if (generation !== this.generation) return false;
      // Those that have failed meanwhile were told that they had no effect.
      batch = batch.filter(isPending);
      draft = copy.draft(
        batch.map(({ step }) => step),
        now,
      );
    }
    if (draft.parts !== undefined) {
      for (const it of batch) it.openWrites++;
      const isWritten = await copy.write(draft);
      if (generation !== this.generation) return false;
      for (const it of batch) it.openWrites--;
      if (!isWritten) return false;
      if (batch.every(isPending)) copy.onAnswered(draft);
    }
    this.answer(batch, draft);
    return true;
  }

  private answer(batch: readonly Pending[], { results }: Draft): void {
    this.remove(batch);
    this.failure = undefined;
    if (batch.some(({ step }) => step.isAttempt)) this.services.admission.answeredAt = this.now();
    results.forEach((result, at) => {
      const { step, resolve, reject, openWrites } = batch[at]!;
      if (result.status === 'rejected') return reject(result.reason);
      resolve(openWrites > 0 && step.ifRepeated ? step.ifRepeated(result.value) : result.value);
    });
  }

  private failAsOverdue(overdue: readonly Pending[]): void {
    if (overdue.length === 0) return;
    const cause = this.failure === undefined ? '' : `: ${messageOf(this.failure)}`;
    const message = `The lock store did not answer in ${this.services.timeoutMs} ms${cause}`;
    this.fail(overdue, new NoEffectError(message));
  }

  private fail(failed: readonly Pending[], error: Error): void {
    this.remove(failed);
    const isKnown = error instanceof NoEffectError;
    for (const { reject, openWrites } of failed)
      reject(isKnown && openWrites > 0 ? new LockUnavailableError(error.message) : error);
  }

  private remove(settled: readonly Pending[]): void {
    for (const it of settled) it.state = 'settled';
    this.pending = this.pending.filter(isPending);
  }

  private get firstPartMs(): number {
    return this.services.timeoutMs * (1 - LAST_PART);
  }

  private now(): number {
    return this.services.deadlines.clock.now();
  }
}
