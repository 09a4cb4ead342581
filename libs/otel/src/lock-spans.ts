import {
  type Attributes,
  context,
  type Span,
  SpanStatusCode,
  trace,
  type Tracer,
} from '@opentelemetry/api';
import type { LockCall, LockEvent, LockObserver } from '../../core/src/index.js';
import { callAttributes, outcomeAttributes } from './attributes.js';

/** A span for each wait and one for each hold, side by side under the caller's. */
export class LockSpans implements LockObserver {
  private readonly holds = new Map<number, Span>();

  constructor(
    private readonly tracer: Tracer,
    private readonly recordNames: boolean,
  ) {}

  onEvent(event: LockEvent): void {
    if ('waitedMs' in event) {
      const now = Date.now();
      end(this.start('lock.wait', event, now - event.waitedMs), event, now);
    }
    if (event.type === 'acquired') {
      const span = this.start('lock.hold', event).setAttribute('lock.reentered', event.reentered);
      this.holds.set(event.id, span);
    } else if (event.type === 'renewalFailed') {
      this.holds.get(event.id)?.addEvent('lock.renewal_failed');
    } else if ('heldMs' in event) {
      end(this.holds.get(event.id), event);
      this.holds.delete(event.id);
    }
  }

  around<T>(call: LockCall, work: () => T): T {
    const span = this.holds.get(call.id);
    return span ? context.with(trace.setSpan(context.active(), span), work) : work();
  }

  forgetHolds(): void {
    for (const span of this.holds.values()) span.end();
    this.holds.clear();
  }

  private start(operation: string, call: LockCall, startTime?: number): Span {
    const attributes: Attributes = callAttributes(call);
    if (this.recordNames) attributes['lock.name'] = call.name;
    const name = call.label === undefined ? operation : `${operation} ${call.label}`;
    return this.tracer.startSpan(name, { attributes, startTime });
  }
}

function end(span: Span | undefined, event: LockEvent, endTime?: number): void {
  const outcome = outcomeAttributes(event);
  // With no message, because that names the lock.
  if ('error.type' in outcome) span?.setStatus({ code: SpanStatusCode.ERROR });
  span?.setAttributes(outcome).end(endTime);
}
