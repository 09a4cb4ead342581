import type { Rule } from '../../kinds/shared/record.js';
import type { Listener } from '../../model/store-queue.js';

/** One use of a rule. */
export interface Step<Request, Answer> {
  readonly name: string;
  readonly rule: Rule<Request, Answer>;
  readonly request: Request;
  /** Corrects the answer if an earlier run of this step may have had its effect. */
  readonly ifRepeated?: ((answer: Answer) => Answer) | undefined;
  /** It asks for something new, so it can wait while the store is busy with what is held. */
  readonly isAttempt?: boolean;
  /** Its answer depends on the store's exact time, and an estimate will not do. */
  readonly needsExactTime?: boolean;
}

/** Where the kinds keep their records. The steps for one name run one at a time, in order. */
export interface Records {
  apply<Request, Answer>(step: Step<Request, Answer>): Promise<Answer>;
  /** It calls `listener` only after returning. */
  listen(name: string, listener: Listener): () => void;
  /** Only this process's are known. */
  countListeners(name: string): number;
  ping(): Promise<void>;
  close(): void | Promise<void>;
}
