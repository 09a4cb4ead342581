import { expect, it } from 'vitest';
import { globToRegExp } from '../../libs/cli/src/glob.js';
import { startRedis } from '../support/redis-server.js';

const NAMES = [
  'a',
  'b',
  'c',
  'A',
  'ab',
  'a.b',
  'a\nb',
  'a*',
  'a\\',
  '[',
  ']',
  '^',
  '-',
  '(a)',
  'é😀',
];
const GLOBS = [
  ...['*', '?', 'a*', 'a?b', 'a.b', '*b', '(a)', 'a|b', '*😀', 'a\\*', 'a\\', 'a\\\\', '\\[', ']'],
  ...[
    '[ab]',
    '[^a]',
    '[a-c]',
    '[c-a]',
    '[a\\-c]',
    '[\\]]',
    '[a^]',
    '[]',
    '[^]',
    '[ab',
    '[*?]',
    '[-a]',
  ],
];

it('matches the names that Redis matches', async () => {
  const { admin } = await startRedis();
  await admin.mset(NAMES.flatMap((name) => [name, '1']));
  for (const glob of GLOBS) {
    const ours = NAMES.filter((name) => globToRegExp(glob).test(name));
    expect(ours.toSorted(), glob).toEqual((await admin.keys(glob)).toSorted());
  }
});
