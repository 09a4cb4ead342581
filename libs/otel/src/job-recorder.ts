import type { Attributes, Counter, Histogram, Meter } from '@opentelemetry/api';
import type { LockCall, LockEvent } from '../../core/src/index.js';
import { callAttributes, outcomeAttributes } from './attributes.js';
import { BUCKETS, histogramOfSeconds, OpenCalls } from './instruments.js';
import type { Recorder } from './recorder.js';
import type { Spans } from './spans.js';

const SUCCEEDED: Attributes = { 'lock.outcome': 'succeeded' };
/** The work can throw anything, so `error.type` has OpenTelemetry's value for an unknown error. */
const FAILED: Attributes = { 'lock.outcome': 'failed', 'error.type': '_OTHER' };

/**
 * Jobs: a span for each run. A tick that another replica took is only counted, because every
 * replica asks for every tick.
 */
export class JobRecorder implements Recorder {
  private readonly durations: Histogram;
  private readonly skips: Counter;
  private readonly droppedTicks: Counter;
  private readonly lostRuns: Counter;
  private readonly running: OpenCalls;
  /** How each open run has gone so far. The events do not say whether the work threw. */
  private readonly outcomes = new Map<number, Attributes>();

  constructor(
    private readonly spans: Spans,
    meter: Meter,
  ) {
    this.durations = histogramOfSeconds(
      meter,
      'lock.job.duration',
      'How long a run of a job took',
      BUCKETS.long,
    );
    this.skips = meter.createCounter('lock.job.skips', {
      unit: '{tick}',
      description: 'Ticks that this process asked for and did not run',
    });
    this.droppedTicks = meter.createCounter('lock.job.dropped', {
      unit: '{tick}',
      description: 'Ticks that ran on no replica',
    });
    this.lostRuns = meter.createCounter('lock.job.lost', {
      unit: '{run}',
      description: 'Runs whose process died or was cut off',
    });
    this.running = new OpenCalls(
      meter.createUpDownCounter('lock.job.running', {
        unit: '{run}',
        description: 'The runs that are going on in this process',
      }),
    );
  }

  onEvent(event: LockEvent): void {
    const call = callAttributes(event);
    if (event.type === 'acquired') {
      this.spans.start('lock.job', event);
      this.running.add(event.id, call);
      this.outcomes.set(event.id, SUCCEEDED);
    } else if (event.type === 'ticksDropped') {
      this.droppedTicks.add(event.count, { ...call, 'lock.outcome': event.reason });
    } else if (event.type === 'runLost') {
      this.lostRuns.add(1, call);
    } else if ('waitedMs' in event) {
      const outcome = outcomeAttributes(event);
      this.skips.add(1, { ...call, ...outcome });
      if ('error.type' in outcome) {
        this.spans.record('lock.job', event, outcome, { durationMs: event.waitedMs });
      }
    } else if ('heldMs' in event && this.outcomes.has(event.id)) {
      const outcome =
        event.type === 'lost' ? outcomeAttributes(event) : this.outcomes.get(event.id)!;
      this.spans.end(event, outcome);
      this.durations.record(event.heldMs / 1000, { ...call, ...outcome });
      this.running.remove(event.id);
      this.outcomes.delete(event.id);
    }
  }

  around<T>(call: LockCall, work: () => T): T {
    // Not a second listener to the work's promise, which would hide who awaits its nested calls.
    return Promise.resolve(this.spans.within(call, work)).catch((error: unknown) => {
      if (this.outcomes.has(call.id)) this.outcomes.set(call.id, FAILED);
      throw error;
    }) as T;
  }

  stop(): void {
    this.running.clear();
    this.outcomes.clear();
  }
}
