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
  isInLastPart: boolean;
  /** How many of the writes that had it in them have not been answered. */
  openWrites: number;
}

export interface StepQueueServices {
  readonly deadlines: DeadlineQueue;
  readonly admission: Admission;
  readonly timeoutMs: number;
}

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
  private failure: unknown;

  constructor(
    private readonly services: StepQueueServices,
    private copy: RecordCopy,
    private readonly onEmpty: (copy: RecordCopy) => void,
  ) {
    super();
  }

  add(step: AnyStep): Promise<unknown> {
    const { deadlines, admission, timeoutMs } = this.services;
    const deadline = deadlines.clock.now() + timeoutMs * (1 - LAST_PART);
    return new Promise((resolve, reject) => {
      this.pending.push({ step, resolve, reject, deadline, isInLastPart: false, openWrites: 0 });
      if (!step.isAttempt) this.start();
      else if (!this.hasStarted) admission.request(this);
    });
  }

  start(): void {
    if (this.hasStarted) return;
    this.hasStarted = true;
    const { deadlines, admission, timeoutMs } = this.services;
    admission.onStart();
    // Waiting to be admitted uses up the time limit only while the store answers no attempt.
    const earliest = admission.answeredAt + timeoutMs * (1 - LAST_PART);
    for (const it of this.pending) {
      if (it.deadline < earliest) it.deadline = earliest;
      it.isInLastPart = it.deadline + timeoutMs * LAST_PART <= deadlines.clock.now();
    }
    // After a microtask, so that a release and the attempt behind it share a write. In no caller's
    // context, so that a store cannot find that caller's transaction there.
    runDetached(() => void Promise.resolve().then(() => this.run()));
  }

  fire(): void {
    const { deadlines, timeoutMs } = this.services;
    const time = deadlines.clock.now();
    const due = this.pending.filter(({ deadline }) => deadline <= time);
    const overdue = due.filter(({ isInLastPart }) => isInLastPart);
    for (const it of due) [it.deadline, it.isInLastPart] = [time + timeoutMs * LAST_PART, true];
    if (overdue.length === 0) return deadlines.set(this, this.pending[0]!.deadline);
    const cause = this.failure === undefined ? '' : `: ${messageOf(this.failure)}`;
    this.fail(
      overdue,
      new NoEffectError(`The lock store did not answer in ${timeoutMs} ms${cause}`),
    );
    this.generation++;
    this.copy = this.copy.anew();
    void this.run();
  }

  private async run(): Promise<void> {
    const { generation, services } = this;
    for (let [conflicts, failures] = [0, 0]; this.pending.length > 0;) {
      services.deadlines.set(this, this.pending[0]!.deadline);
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
  private async send(batch: readonly Pending[]): Promise<boolean> {
    const { copy, generation } = this;
    const steps = batch.map(({ step }) => step);
    const draft = copy.guess(steps) ?? (await copy.read(steps));
    if (generation !== this.generation) return false;
    if (draft.parts !== undefined) {
      for (const it of batch) it.openWrites++;
      const isWritten = await copy.write(draft);
      if (generation !== this.generation) return false;
      for (const it of batch) it.openWrites--;
      if (!isWritten) return false;
      copy.onAnswered(draft);
    }
    this.answer(batch, draft);
    return true;
  }

  private answer(batch: readonly Pending[], { results }: Draft): void {
    this.pending.splice(0, batch.length);
    this.failure = undefined;
    const { admission, deadlines } = this.services;
    if (batch.some(({ step }) => step.isAttempt)) admission.answeredAt = deadlines.clock.now();
    results.forEach((result, at) => {
      const { step, resolve, reject, openWrites } = batch[at]!;
      if (result.status === 'rejected') reject(result.reason);
      else
        resolve(openWrites > 0 && step.ifRepeated ? step.ifRepeated(result.value) : result.value);
    });
  }

  private fail(failed: readonly Pending[], error: Error): void {
    const all = new Set(failed);
    this.pending = this.pending.filter((it) => !all.has(it));
    const unknown =
      error instanceof NoEffectError ? new LockUnavailableError(error.message) : error;
    for (const { reject, openWrites } of failed) reject(openWrites > 0 ? unknown : error);
  }
}
