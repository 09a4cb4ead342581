import { expect } from 'vitest';

/** Clock tokens have no values that a test could know. */
export function expectRising(tokens: readonly number[], count: number): void {
  expect(tokens).toHaveLength(count);
  expect(tokens).toEqual([...new Set(tokens)].filter((it) => it > 0).toSorted((a, b) => a - b));
}
