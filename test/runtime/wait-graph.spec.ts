import { describe, expect, it } from 'vitest';
import { WaitGraph } from '../../libs/core/src/features/deadlocks/wait-graph.js';

/** `holds` and `wants` have a letter for each lock. */
function wait(id: string, since: number, holds: string, wants: string, call = id) {
  const details = {
    holds: holds.split('').map((name) => [`lock:${name}`, call]),
    wants: wants.split('').map((name) => [`lock:${name}`, 'reentrant']),
  };
  return { id, since, order: since, details: details as any };
}

type Wait = ReturnType<typeof wait>;

function reading(time: number, waits: Wait[], reportedAt = time) {
  return { time, ownCount: 0, waits: waits.map((it) => ({ ...it, reportedAt })) };
}

function cyclesIn(graph: WaitGraph) {
  return graph.waits.map((it) => graph.cycleEndingWith(it)).filter((cycle) => !!cycle);
}

/** Each cycle as the ids of its waiters. */
function cyclesOf(...waits: Wait[]): string[] {
  const graph = new WaitGraph(reading(200, waits), reading(100, waits));
  return cyclesIn(graph).map((cycle) => cycle.map(({ owner }) => owner).join(''));
}

describe('a wait graph', () => {
  it.each([2, 3, 4, 5])('finds a cycle of %i once, starting with its youngest', (length) => {
    const [ids, locks] = ['ABCDE'.slice(0, length), 'vwxyz'];
    for (let youngest = 0; youngest < length; youngest++) {
      const waits = ids
        .split('')
        .map((id, i) => wait(id, i === youngest ? 50 : i, locks[i]!, locks[(i + 1) % length]!));
      expect(cyclesOf(...waits)).toEqual([ids.slice(youngest) + ids.slice(0, youngest)]);
    }
  });

  it('says who holds and wants what', () => {
    const record = (id: string, since: number, held: string, wants: string[], label?: string) => {
      return { id, since, order: since, details: { label, holds: [[held, id]], wants: [wants] } };
    };
    const waits = [
      record('r/7@web:1', 30.4, 'lock:user:1', ['rw:b', 'write'], 'Users.move'),
      record('B', 20, 'rw:b', ['lock:c', 'fair']),
      record('C', 10, 'lock:c', ['lock:user:1', 'fenced']),
    ];
    const first = { owner: 'r/7@web:1', host: 'web', pid: 7, label: 'Users.move' };
    expect(cyclesIn(new WaitGraph(reading(200, waits), reading(100, waits)))).toStrictEqual([
      [
        { ...first, holds: 'user:1', waitsFor: 'b', kind: 'write', waitedMs: 170 },
        { owner: 'B', holds: 'b', waitsFor: 'c', kind: 'fair', waitedMs: 180 },
        { owner: 'C', holds: 'c', waitsFor: 'user:1', kind: 'fenced', waitedMs: 190 },
      ],
    ]);
  });

  it.each<[string, Wait[], string[]]>([
    ['a chain', [wait('A', 3, 'x', 'y'), wait('B', 2, 'y', 'z'), wait('C', 1, 'z', 'w')], []],
    [
      'an older wait that was recorded later',
      [wait('A', 2, 'x', 'y'), { ...wait('B', 1, 'y', 'x'), order: 3 }],
      ['BA'],
    ],
    [
      'a younger wait that only leads into a cycle',
      [wait('A', 1, 'x', 'y'), wait('B', 2, 'y', 'x'), wait('C', 3, 'z', 'x')],
      ['BA'],
    ],
    [
      'two readers that each want to write',
      [wait('A', 1, 'x', 'x'), wait('B', 2, 'x', 'x')],
      ['BA'],
    ],
    [
      'a writer that waits for several readers',
      [wait('A', 1, 'x', 'y'), wait('B', 2, 'x', 'z'), wait('C', 3, 'y', 'x')],
      ['CA'],
    ],
    ['a wait for a lock of its own scope', [wait('A', 1, 'x', 'x')], []],
    ['branches of one scope', [wait('A', 1, 'x', 'x', 'S'), wait('B', 2, 'x', 'x', 'S')], []],
    ['a multi-lock', [wait('A', 1, 'x', 'wy'), wait('B', 2, 'zy', 'vx')], ['BA']],
    [
      'a short and a long way round',
      [wait('A', 1, 'x', 'y'), wait('B', 2, 'y', 'z'), wait('C', 3, 'z', 'xy')],
      ['CB'],
    ],
    [
      'two cycles that share a waiter',
      [wait('A', 1, 'x', 'yz'), wait('B', 2, 'y', 'x'), wait('C', 3, 'z', 'x')],
      ['BA', 'CA'],
    ],
  ])('with %s', (_, waits, cycles) => {
    expect(cyclesOf(...waits)).toEqual(cycles);
  });

  it('has only the waits that were recorded again between its readings', () => {
    const [live, stale, fresh, ended] = 'ABCD'.split('').map((id) => wait(id, 1, 'x', 'x'));
    const before = reading(100, [live!, stale!, ended!]);
    const after = reading(200, [live!, fresh!]);
    after.waits.push(...reading(200, [stale!], 100).waits);
    const graph = new WaitGraph(after, before);
    expect([graph.waits.map(({ id }) => id), cyclesIn(graph)]).toEqual([['A'], []]);
  });
});
