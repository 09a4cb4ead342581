export interface Finding {
  /**
   * `fail`: locks do not work, or can have two holders while every server is up.
   * `warn`: it takes a crash or a failover to do harm, or only some features suffer.
   */
  readonly status: 'ok' | 'warn' | 'fail' | 'unknown';
  readonly found: string;
  /** What to change, or how to find out. */
  readonly advice?: string;
}

export interface Result extends Finding {
  readonly server: string;
  readonly check: string;
}

export const ok = (found: string): Finding => ({ status: 'ok', found });
export const warn = (found: string, advice: string): Finding => ({ status: 'warn', found, advice });
export const fail = (found: string, advice: string): Finding => ({ status: 'fail', found, advice });
export const unknown = (found: string, advice?: string): Finding => ({
  status: 'unknown',
  found,
  advice,
});
