/**
 * Set by `npm run test:full`. It adds the tests that repeat a check on another version or topology,
 * which would make each push wait too long.
 */
export const IS_FULL_RUN = process.env.FULL_RUN === '1';
