import type { LeaderElectionOptions } from '../../../core/src/index.js';
import { checkName, readElectionOptions, readFlag } from '../../../core/src/internal.js';
import { checkOptionNames, withLabel } from '../decorators/checks.js';
import { checkConnectionName } from '../module/tokens.js';

/**
 * The options of `@WhileLeader` and `@LeaderOnly`. `watchdogTimeout` and `disabled` apply to the whole
 * election, so set them on one method. Two different time-outs stop the app at start-up.
 */
export interface LeaderOptions extends LeaderElectionOptions {
  /** The `name` of a `LockModule.forRoot`, to hold the election there and not in the default Redis. */
  connection?: string;
  /**
   * Keeps this replica out of the election, until you call the election's `start()`.
   *
   * @default false
   */
  disabled?: boolean;
}

/** A leader decorator's arguments, checked once, when the class is defined. */
export interface ElectionPlan {
  readonly label: string;
  readonly name: string;
  readonly connection: string | undefined;
  readonly isDisabled: boolean;
  readonly options: LeaderElectionOptions;
}

export function planElection(name: string, given: LeaderOptions, label: string): ElectionPlan {
  return withLabel(label, () => {
    checkOptionNames(given, ['watchdogTimeout', 'connection', 'disabled']);
    const options = { watchdogTimeout: given.watchdogTimeout };
    readElectionOptions(options);
    const connection = checkConnectionName(given.connection, 'connection');
    const isDisabled = readFlag('disabled', given.disabled, false);
    return { label, name: checkName(name), connection, isDisabled, options };
  });
}
