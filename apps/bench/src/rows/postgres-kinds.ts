import { DECORATOR, PLAIN_SERVICE, VERROU_POSTGRES } from '../contenders.js';
import { kindRow, type KindRow } from './kind-row.js';
import { COUNTER, HOT, LIMIT, ONE, SLOW_DISTINCT } from './kinds.js';
import type { Row } from './row.js';

const KINDS: readonly (Omit<KindRow, 'loads' | 'others'> & Partial<KindRow>)[] = [
  { id: 'decorator', title: 'plain lock', method: COUNTER, others: [DECORATOR, VERROU_POSTGRES] },
  {
    id: 'fenced',
    title: 'fenced lock',
    kind: { type: 'fenced' },
    method: `Tokens rose with every entry. ${COUNTER}`,
  },
  { id: 'fair', title: 'fair lock', kind: { type: 'fair' }, method: COUNTER },
  {
    id: 'read',
    title: 'read lock',
    kind: { type: 'read', limit: HOT.callers },
    method: 'On one name, readers were inside together in every slice.',
  },
  { id: 'write', title: 'write lock', kind: { type: 'write' }, method: COUNTER },
  { id: 'limiter', title: 'limiter of 4', kind: { type: 'limiter', limit: 4 }, method: LIMIT },
  {
    id: 'semaphore',
    title: 'semaphore of 4',
    kind: { type: 'semaphore', limit: 4 },
    method: `A call takes one permit and returns it. ${LIMIT}`,
  },
  {
    id: 'multi-2',
    title: 'multi-lock of 2',
    kind: { type: 'multi', size: 2 },
    method: `Callers of one name want the same members. ${COUNTER}`,
  },
];

export const POSTGRES_KIND_ROWS: readonly Row[] = KINDS.map(({ id, title, ...kind }) =>
  kindRow({
    id: `pg-${id}`,
    title: `PostgreSQL, ${title}`,
    store: 'postgres',
    // Verrou has only a plain lock.
    others: [PLAIN_SERVICE],
    loads: [ONE, SLOW_DISTINCT, HOT],
    plan: { rounds: 5, sliceMs: 400 },
    ...kind,
  }),
);
