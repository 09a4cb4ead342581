/** Whether to add the tests that repeat a check on another version or topology. */
export const IS_FULL_RUN: boolean;
