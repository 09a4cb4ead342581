import type { Counter, Meter, Tracer } from '@opentelemetry/api';
import type { LockCall, LockEvent } from '../../core/src/index.js';
import { callAttributes } from './attributes.js';
import { JobRecorder } from './job-recorder.js';
import { LeaderRecorder } from './leader-recorder.js';
import { LockRecorder } from './lock-recorder.js';
import type { Recorder } from './recorder.js';
import { Spans } from './spans.js';

/** An app can have a job or an election for each tenant, and each label is a time series. */
const MAX_NAMES_AS_LABELS = 100;
const OTHER_LABEL = '_OTHER';

/** Gives each event to the recorder for its kind, and records what all kinds have in common. */
export class Telemetry implements Recorder {
  private readonly spans: Spans;
  private readonly recorders: Record<'lock' | 'job' | 'leader', Recorder>;
  private readonly renewalFailures: Counter;
  private readonly deadlocks: Counter;
  private readonly namesAsLabels = { job: new Set<string>(), leader: new Set<string>() };

  constructor(
    tracer: Tracer,
    meter: Meter,
    private readonly recordNames: boolean | undefined,
  ) {
    this.spans = new Spans(tracer, recordNames === true);
    this.recorders = {
      lock: new LockRecorder(this.spans, meter),
      job: new JobRecorder(this.spans, meter),
      leader: new LeaderRecorder(this.spans, meter),
    };
    this.renewalFailures = meter.createCounter('lock.renewal.failures', {
      unit: '{failure}',
      description: 'Renewals that the store did not confirm',
    });
    this.deadlocks = meter.createCounter('lock.deadlocks', {
      unit: '{deadlock}',
      description: 'Deadlocks that this process reported',
    });
  }

  onEvent(given: LockEvent): void {
    const event = this.withSafeLabel(given);
    if (event.type === 'renewalFailed') {
      this.spans.noteFailedRenewal(event);
      this.renewalFailures.add(1, callAttributes(event));
    } else if (event.type === 'deadlock') {
      this.deadlocks.add(1, callAttributes(event));
    } else {
      this.recorderOf(event).onEvent(event);
    }
  }

  around<T>(call: LockCall, work: () => T): T {
    const recorder = this.recorderOf(call);
    return recorder.around ? recorder.around(call, work) : work();
  }

  stop(): void {
    this.spans.endAll();
    for (const recorder of Object.values(this.recorders)) recorder.stop();
  }

  private recorderOf({ kind }: LockCall): Recorder {
    return this.recorders[kind === 'job' || kind === 'leader' ? kind : 'lock'];
  }

  /** The label of a job or an election is its name, which may contain an id. */
  private withSafeLabel(event: LockEvent): LockEvent {
    const { kind, label } = event;
    if ((kind !== 'job' && kind !== 'leader') || label === undefined) return event;
    if (this.recordNames === false) return { ...event, label: undefined };
    const names = this.namesAsLabels[kind];
    if (names.size < MAX_NAMES_AS_LABELS) names.add(label);
    return names.has(label) ? event : { ...event, label: OTHER_LABEL };
  }
}
