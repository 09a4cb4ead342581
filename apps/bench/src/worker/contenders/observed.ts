import { createLockClient } from 'nestjs-rlock/core';
import type { Connect } from '../client.js';
import { connect as connectRlock } from './rlock.js';

export const connect: Connect = (settings) =>
  connectRlock(settings, (options) => {
    const locks = createLockClient(options);
    locks.observe({ onEvent() {} });
    return locks;
  });
