import { expect, vi } from 'vitest';

/** Waits until `read` gives `expected`. Unlike `expect.poll`, it works in concurrent tests. */
export function eventually(read: () => unknown, expected: unknown): Promise<void> {
  const check = async () => expect(await read()).toEqual(expected);
  return vi.waitFor(check, { timeout: 20_000, interval: 20 });
}
