import { type MeterProvider, metrics, trace, type TracerProvider } from '@opentelemetry/api';
import type { LockClient } from '../../core/src/index.js';
import { Telemetry } from './telemetry.js';

/** Where {@link instrumentLocks} sends its spans and metrics, and what they may contain. */
export interface LockTelemetryOptions {
  /**
   * Receives the spans.
   * @default the global provider
   */
  tracerProvider?: TracerProvider;
  /**
   * Receives the metrics.
   * @default the global provider, which must be registered before the call
   */
  meterProvider?: MeterProvider;
  /**
   * Names may contain your users' ids. `true` puts the name of each lock, job and election on its
   * spans, as `lock.name`. `false` keeps all names out of spans and metrics. No metric ever has a
   * lock's name.
   * @default no `lock.name`, but the first 100 jobs and elections have their names as labels
   */
  recordNames?: boolean;
}

const SCOPE = 'nestjs-rlock';

/**
 * Records OpenTelemetry spans and metrics for the locks, limiters, jobs and elections of a
 * `LockService` or a `LockClient`. Call it once, after your SDK is registered.
 *
 * @returns A function that stops the recording.
 *
 * @example
 * ```ts
 * import { Module } from '@nestjs/common';
 * import { LockService } from 'nestjs-rlock';
 * import { instrumentLocks } from 'nestjs-rlock/otel';
 *
 * @Module({})
 * export class LockTelemetryModule {
 *   constructor(locks: LockService) {
 *     instrumentLocks(locks);
 *   }
 * }
 * ```
 */
export function instrumentLocks(
  locks: Pick<LockClient, 'observe'>,
  options: LockTelemetryOptions = {},
): () => void {
  const { tracerProvider = trace, meterProvider = metrics, recordNames } = options;
  const [tracer, meter] = [tracerProvider.getTracer(SCOPE), meterProvider.getMeter(SCOPE)];
  const telemetry = new Telemetry(tracer, meter, recordNames);
  const stopObserving = locks.observe(telemetry);
  return () => {
    stopObserving();
    telemetry.stop();
  };
}
