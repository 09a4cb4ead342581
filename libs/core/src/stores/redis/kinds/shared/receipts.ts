import { clientOf } from '../../../../model/owner.js';
import type { LockKeys } from '../../server/lock-keys.js';
import type { Server } from '../../server/server.js';

interface Numbers {
  readonly free: number[];
  issued: number;
}

const numbersOf = new WeakMap<Server, Numbers>();

/**
 * The key where Redis keeps its answer to one change, for a repeat of that change to find.
 *
 * A process uses a key again once no copy of the last change can be on its way, so it has as many
 * keys as it has changes in flight.
 */
export class Receipt {
  readonly key: string;
  private readonly numbers: Numbers;
  private number: number | undefined;

  constructor(server: Server, keys: LockKeys, changeId: string) {
    this.numbers = numbersOf.get(server) ?? { free: [], issued: 0 };
    numbersOf.set(server, this.numbers);
    this.number = this.numbers.free.pop() ?? ++this.numbers.issued;
    this.key = `${keys.own('receipt')}:${clientOf(changeId)}#${this.number}`;
  }

  /** The change was sent more than once, so its key stays its own until it expires. */
  keep(): void {
    this.number = undefined;
  }

  /** Call it once the change has been answered. It says whether the key may be used again. */
  recycle(): boolean {
    if (this.number === undefined) return false;
    this.numbers.free.push(this.number);
    this.keep();
    return true;
  }
}
