import { z } from 'zod';
import { wholeNumber } from '../launch/flags.js';
import { STRATEGIES } from '../vouchers/voucher.js';

/** A rush, as the command line and the page describe it. */
export const Plan = z.strictObject({
  users: wholeNumber(1, 100_000).default(1000).describe('How many users come'),
  clicks: wholeNumber(1, 20).default(5).describe('How many times each user clicks at once'),
  stock: wholeNumber(1, 100_000).default(500).describe('How many vouchers there are'),
  concurrency: wholeNumber(1, 256).default(64).describe('How many users are there at a time'),
  strategy: z
    .enum(STRATEGIES, `must be one of ${STRATEGIES.join(', ')}`)
    .default('conditional')
    .describe(`How stock is taken: ${STRATEGIES.join(', ')}`),
  segments: wholeNumber(1, 64).default(8).describe('How many locks the segments strategy has'),
  workMs: wholeNumber(0, 5000).default(0).describe('Pretend work before stock is written'),
  noLock: z.boolean().default(false).describe('Switch the locks off, and see the duplicates'),
  chaos: z.boolean().default(false).describe('Freeze and kill replicas in mid-sale'),
  faults: wholeNumber(1, 100).default(6).describe('How many faults --chaos strikes'),
});
export type Plan = z.output<typeof Plan>;
