// What an example gets as `vitest`. A running test cannot define another, so `it` only collects.
export { expect, vi } from 'vitest';

export const collected: (() => unknown)[] = [];

export function it(_name: string, test: () => unknown): void {
  collected.push(test);
}
