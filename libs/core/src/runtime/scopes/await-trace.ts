// The only code that reads stack traces. V8's async stack trace follows a promise to the function
// that awaits it, that function's promise to the next, and so on, for as long as each promise has
// exactly one listener. So a function is in the trace only if it is waiting for the result.

import { ignore } from '../../model/support.js';

/** An async function that is called once, so that its name can stand for that call. */
export type Frame = () => Promise<unknown>;

/** Whether `frame` is waiting for one call's result. On an engine with no such traces, never. */
export type IsAwaitedBy = (frame: Frame) => Promise<boolean>;

/** Most holders are a few frames away, and a trace costs time for each frame. */
const TRACE_LIMITS = [32, Infinity];
const NAME_PREFIX = 'lock holder ';
let named = 0;

/** Gives the result of `call`, which can ask at any time who is waiting for that result. */
export function traceAwaits<T>(call: (isAwaitedBy: IsAwaitedBy) => Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    const isAwaitedBy: IsAwaitedBy = (frame) =>
      new Promise((answer) => {
        const look = (): Promise<never> => (answer(isInTrace(frame)), new Promise(ignore));
        // This chain never settles. It ends in `resolve`, so its trace is that of the result.
        void Promise.resolve().then(look).then(resolve);
      });
    call(isAwaitedBy).then(resolve, reject);
  });
}

function isInTrace(frame: Frame): boolean {
  // A trace gives names and no functions. Naming it only now keeps other calls free of the cost.
  if (!frame.name.startsWith(NAME_PREFIX))
    Object.defineProperty(frame, 'name', { value: NAME_PREFIX + ++named });
  for (const limit of TRACE_LIMITS) {
    const sites = callSites(limit);
    if (sites.some((site) => site.getFunctionName() === frame.name)) return true;
    if (sites.length < limit) break;
  }
  return false;
}

function callSites(limit: number): NodeJS.CallSite[] {
  const restoreLimit = override('stackTraceLimit', limit);
  const restoreFormat = override('prepareStackTrace', (_: Error, sites: unknown) => sites);
  try {
    const { stack } = new Error() as { stack?: unknown };
    return Array.isArray(stack) ? (stack as NodeJS.CallSite[]) : [];
  } finally {
    restoreFormat();
    restoreLimit();
  }
}

/** Not by assignment, which would call the setter that some monitoring agents put there. */
function override(setting: keyof ErrorConstructor, value: unknown): () => void {
  const found = Object.getOwnPropertyDescriptor(Error, setting);
  Reflect.defineProperty(Error, setting, { value, configurable: true });
  return () =>
    found ? Reflect.defineProperty(Error, setting, found) : Reflect.deleteProperty(Error, setting);
}
