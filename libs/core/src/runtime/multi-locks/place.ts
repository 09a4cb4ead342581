import type { WaitRules } from '../../model/kind-rules.js';
import { GRANTED, type Listener, type Primitive, RELEASED } from '../../model/store.js';
import type { Waitable } from '../../model/store.js';
import { NO_TURNS } from '../waiting/handoff-policy.js';
import { ONE_AT_A_TIME } from '../waiting/retry-policy.js';

const RULES: WaitRules = {
  kind: 'multi',
  queueKey: (_id, { owner }) => owner,
  retry: ONE_AT_A_TIME,
  handoff: NO_TURNS,
};

/** A multi-lock call's place among those of its process. It can be waited for, as a lock can. */
export abstract class Place implements Waitable {
  readonly id = 'place';
  readonly rules = RULES;
  isAdmitted = false;
  private listener: Listener | undefined;

  constructor(readonly name: string) {}

  readonly attempt: Waitable['attempt'] = async () =>
    this.isAdmitted ? GRANTED : { granted: false, retryInMs: Infinity };

  readonly release: Waitable['release'] = async () => RELEASED;

  readonly listen: Waitable['listen'] = (_claim, listener) => {
    this.listener = listener;
    void Promise.resolve().then(() => listener.setSubscribed(true));
    return () => (this.listener = undefined);
  };

  protected admit(): void {
    this.isAdmitted = true;
    this.listener?.wake(0);
  }
}

/** Calls are in each other's way only on a lock that has one holder. */
export function hasOneHolder({ rules }: Primitive): boolean {
  return rules.access === 'exclusive' && !rules.hasSeveralHolders;
}
