import { expect, it } from 'vitest';
import { StoreClock } from '../../libs/core/src/features/jobs/store-clock.js';
import { ManualClock } from './support/manual-clock.js';

function setUpClock() {
  const clock = new ManualClock();
  const warnings: string[] = [];
  const storeClock = new StoreClock(clock, { warn: (message) => void warnings.push(message) });
  const start = clock.epochMs();
  /** The store answers, after `roundTripMs`, that it is `time` after the start. */
  const read = (time: number, roundTripMs = 0) =>
    storeClock.read(async () => (clock.stall(roundTripMs), { time: start + time }));
  return { clock, warnings, read, estimate: () => storeClock.now() - start };
}

it('is the date, in whole milliseconds, until the store has answered', () => {
  const { clock, estimate } = setUpClock();
  clock.stall(5.9);
  expect(estimate()).toBe(5);
  clock.dateOffset -= 100;
  expect(estimate()).toBe(-95);
});

it.each([
  [0, 100],
  [40, 100],
  [100, 100],
  [130, 130],
  [-30, 70],
])('after an answer of %i that took 100 ms, moves no further than to %i', async (time, moved) => {
  const { clock, read, estimate } = setUpClock();
  await read(time, 100);
  expect(estimate()).toBe(moved);
  clock.stall(10);
  expect(estimate()).toBe(moved + 10);
});

it.each([500, -500])('keeps a skew of %i ms through a slow answer that fits it', async (skew) => {
  const { clock, read, estimate } = setUpClock();
  await read(skew);
  await read(skew + 20, 100);
  expect(estimate()).toBe(skew + 100);
  clock.dateOffset -= 5000;
  expect(estimate()).toBe(skew + 100);
});

it('keeps its estimate through a slow answer after the date was set back', async () => {
  const { clock, read, estimate } = setUpClock();
  await read(0);
  clock.dateOffset -= 5000;
  await read(20, 100);
  expect(estimate()).toBe(100);
});

it('follows a date that jumps ahead, as after a sleep, until the store denies it', async () => {
  const { clock, read, estimate } = setUpClock();
  await read(300);
  clock.dateOffset += 5000;
  expect(estimate()).toBe(5300);
  await read(300);
  expect(estimate()).toBe(300);
});

it('follows a store whose clock is set back', async () => {
  const { read, estimate } = setUpClock();
  await read(0);
  await read(-700);
  expect(estimate()).toBe(-700);
});

it.each([
  [2000, 'behind'],
  [-2000, 'ahead of'],
])('warns once of a skew of %i ms, and of none that is smaller', async (skew, word) => {
  const { read, warnings } = setUpClock();
  await read(skew - Math.sign(skew));
  expect(warnings).toEqual([]);
  await read(skew);
  await read(skew * 2);
  expect(warnings).toEqual([
    `This machine's clock is 2000 ms ${word} the lock store's. Jobs run by the store's clock. Check the time service on both machines.`,
  ]);
});
