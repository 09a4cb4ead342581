import { type MeterProvider, metrics, trace, type TracerProvider } from '@opentelemetry/api';
import type { LockClient } from '../../core/src/index.js';
import { LockMetrics } from './lock-metrics.js';
import { LockSpans } from './lock-spans.js';

export interface LockTelemetryOptions {
  /** Default: the global one. */
  tracerProvider?: TracerProvider;
  /** Default: the global one, which must be registered by now. */
  meterProvider?: MeterProvider;
  /** `false` keeps locks' names, which may hold ids, out of spans. Metrics never have them. */
  recordNames?: boolean;
}

const SCOPE = 'nestjs-rlock';

/**
 * Traces and measures every call of a `LockService` or a `LockClient`, until the function that
 * this gives is called.
 */
export function instrumentLocks(
  locks: Pick<LockClient, 'observe'>,
  options: LockTelemetryOptions = {},
): () => void {
  const { tracerProvider = trace, meterProvider = metrics, recordNames = true } = options;
  const observers = [
    new LockSpans(tracerProvider.getTracer(SCOPE), recordNames),
    new LockMetrics(meterProvider.getMeter(SCOPE)),
  ];
  const stops = observers.map((observer) => locks.observe(observer));
  return () => {
    for (const stop of stops) stop();
    for (const observer of observers) observer.forgetHolds();
  };
}
