import type { Connect } from '../client.js';
import { connect as connectRlock } from './rlock.js';

export const connect: Connect = (settings) =>
  connectRlock(settings, (locks) => locks.observe({ onEvent() {} }));
