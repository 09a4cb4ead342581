import { renew, transfer } from '../../../kinds/shared/holders.js';
import type { Rule } from '../../../kinds/shared/record.js';
import { type Attempt, type Claim, type Release, RELEASED } from '../../../model/claim.js';
import type { KindRules } from '../../../model/kind-rules.js';
import type { Settings } from '../../../model/settings.js';
import type { Listener } from '../../../model/store-queue.js';
import type { Records } from '../records.js';

export interface RecordServices {
  readonly records: Records;
  readonly settings: Pick<Settings, 'fencing' | 'commandTimeoutMs'>;
  readonly warnOfNoCount: (name: string) => void;
}

/** The write of an earlier run may still reach the store. */
export const mayRunAgain = <Answer>(answer: Answer): Answer => ({ ...answer, mayRunAgain: true });

/** A repeat finds the hold gone because its first run released it. */
export const wasReleased = (answer: Release): Release => (answer.held ? answer : RELEASED);

/** One name in a store of records. It only sends requests to the rules of its kind. */
export abstract class RecordPrimitive {
  readonly id: string;

  constructor(
    protected readonly services: RecordServices,
    readonly name: string,
    readonly rules: KindRules,
  ) {
    this.id = `${rules.family}:${name}`;
  }

  listen(_claim: Claim, listener: Listener): () => void {
    return this.services.records.listen(this.name, listener);
  }

  renew(claim: Claim, leaseMs: number, holdCount: number): Promise<boolean> {
    return this.run(renew, { claim, leaseMs, holdCount });
  }

  transfer(from: Claim, to: Claim): Promise<boolean> {
    return this.run(transfer, { from, to });
  }

  protected attemptBy<Request>(
    rule: Rule<Request, Attempt>,
    request: NoInfer<Request>,
  ): Promise<Attempt> {
    const { name, services } = this;
    return services.records.apply({
      name,
      rule,
      request,
      ifRepeated: mayRunAgain,
      isAttempt: true,
    });
  }

  protected run<Request, Answer>(
    rule: Rule<Request, Answer>,
    request: NoInfer<Request>,
    ifRepeated?: (answer: NoInfer<Answer>) => NoInfer<Answer>,
  ): Promise<Answer> {
    return this.services.records.apply({ name: this.name, rule, request, ifRepeated });
  }
}
