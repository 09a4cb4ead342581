import type { Connect } from '../client.js';

/** The floor of a hot key: one caller does the guarded work over and over, with no lock. */
export const connect: Connect = async () => ({ lock: () => (work) => work(), close() {} });
