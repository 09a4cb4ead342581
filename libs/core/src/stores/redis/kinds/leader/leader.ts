import type { LockPrimitive } from '../../../../model/store.js';
import { fenced, FencedLock } from '../fenced/fenced.js';
import { type Kind, kindOf } from '../shared/redis-primitive.js';

/** A leader's term is a fenced lock that lasts. */
export const leader: Kind<LockPrimitive> = kindOf(FencedLock, {
  ...fenced.rules,
  kind: 'leader',
  isLongLived: true,
});
