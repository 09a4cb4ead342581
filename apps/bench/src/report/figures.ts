import type { Summary } from '../stats.js';

/** Three significant digits, or the whole number if that is longer. */
export function figure(value: number): string {
  const digits =
    Math.abs(value) >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 };
  return value.toLocaleString('en-US', digits);
}

export function times(ratio: number): string {
  return `${ratio.toFixed(2)}×`;
}

export function percent(fraction: number): string {
  return `${(100 * fraction).toFixed(1)}%`;
}

/** The median, and half the distance between the quartiles as a share of it. */
export function withSpread({ median, lower, upper }: Summary): string {
  return `${figure(median)} ±${Math.round((50 * (upper - lower)) / (median || 1))}%`;
}

export function withQuartiles({ median, lower, upper }: Summary): string {
  return `${times(median)} (${lower.toFixed(2)}–${upper.toFixed(2)})`;
}
