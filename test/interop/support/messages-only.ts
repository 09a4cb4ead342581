import { onTestFinished, vi } from 'vitest';
import { Alarm } from '../../../libs/core/src/model/alarm.js';

/**
 * Some Node waiters look again every second in case a message was lost, which would hide a missing
 * one. This stops their timers for the rest of the test, so it is not for concurrent tests.
 */
export function wakeByMessagesOnly() {
  const ringBy = vi.spyOn(Alarm.prototype, 'ringBy').mockReturnValue();
  onTestFinished(() => ringBy.mockRestore());
}
