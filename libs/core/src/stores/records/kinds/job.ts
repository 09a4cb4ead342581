import * as job from '../../../kinds/job/job.js';
import type { Rule } from '../../../kinds/shared/record.js';
import type { Claim, Release } from '../../../model/claim.js';
import { JOB_KEY_PREFIX } from '../../../model/job-store.js';
import type { JobPrimitive, JobRecord, Registration } from '../../../model/job-store.js';
import type { TickAnswer, TickRequest } from '../../../model/job-store.js';
import type { JobOutcome } from '../../../model/jobs.js';
import type { KindRules } from '../../../model/kind-rules.js';
import type { Listener } from '../../../model/store-queue.js';
import { mayRunAgain, type RecordServices, wasReleased } from './primitive.js';

export class RecordJob implements JobPrimitive {
  constructor(
    private readonly services: RecordServices,
    readonly name: string,
    readonly rules: KindRules,
  ) {}

  claimTick(claim: Claim, request: TickRequest): Promise<TickAnswer> {
    const { fencing } = this.services.settings;
    return this.run(job.claimTick, { claim, request, fencing }, mayRunAgain);
  }

  renewRun(claim: Claim, tick: number, leaseMs: number): Promise<boolean> {
    return this.run(job.renewRun, { claim, tick, leaseMs });
  }

  endRun(claim: Claim, tick: number, outcome: JobOutcome | undefined): Promise<Release> {
    return this.run(job.endRun, { claim, tick, outcome }, wasReleased);
  }

  read(registration?: Registration): Promise<JobRecord> {
    return this.run(job.read, registration);
  }

  listen(_claim: Claim, listener: Listener): () => void {
    return this.services.records.listen(JOB_KEY_PREFIX + this.name, listener);
  }

  private run<Request, Answer>(
    rule: Rule<Request, Answer>,
    request: Request,
    ifRepeated?: (answer: Answer) => Answer,
  ): Promise<Answer> {
    const name = JOB_KEY_PREFIX + this.name;
    return this.services.records.apply({ name, rule, request, ifRepeated, needsExactTime: true });
  }
}
