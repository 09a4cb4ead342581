/** Where warnings go. Nest's `Logger` and `console` both fit. */
export interface LockLogger {
  /** Takes one line, such as the loss of a lock. */
  warn(message: string): void;
}
