import { runInNewContext } from 'node:vm';
import fc from 'fast-check';
import { describe, expect, it, vi } from 'vitest';
import { DistributedLock, lockKey, LockRequest, LockUsageError } from 'nestjs-rlock';
import { compileKey, compileKeys } from '../../libs/nest/src/keys/lock-names.js';
import { useRedis } from './harness.js';

const nameOf = (key: unknown, ...args: unknown[]) => compileKey(key, 'Shop.buy')(undefined, args);

class ObjectId {
  toString() {
    return '507f1f77bcf86cd799439011';
  }
}

const routes = [
  { route: 'a template', key: 'k:#{0}', part: '#{0}' },
  { route: 'a key function', key: (value: unknown) => ['k', value], part: 'part 1' },
];

describe.each(routes)('a value in $route', ({ key, part }) => {
  it.each([
    ['text', 'text'],
    ['żółć 🔒', 'żółć 🔒'],
    ['a:b{c}%3A', 'a%3Ab%7Bc%7D%253A'],
    ['$& #{1}', '$& #%7B1%7D'],
    ['\ud800', '%D800'],
    [0, '0'],
    [-1.5, '-1.5'],
    [2n ** 70n, '1180591620717411303424'],
    [false, 'false'],
    [new Date('2024-03-01T12:00:00+02:00'), '2024-03-01T10%3A00%3A00.000Z'],
    [runInNewContext('new Date(0)'), '1970-01-01T00%3A00%3A00.000Z'],
    [new ObjectId(), '507f1f77bcf86cd799439011'],
  ])('writes %s as %s', (value, text) => {
    expect(nameOf(key, value)).toBe(`k:${text}`);
  });

  it.each([
    ['undefined', undefined],
    ['null', null],
    ['NaN', NaN],
    ['Infinity', Infinity],
    ['an empty string', ''],
    ['an object', { secret: 'hunter2' }],
    ['an object', Object.create(null)],
    ['an object', runInNewContext('({})')],
    ['an object', { toString: 'from a query string' }],
    ['an object', new (class Dto {})()],
    ['an object', new Map()],
    ['an array', ['hunter2']],
    ['binary data', Buffer.from([0xff])],
    ['an invalid date', new Date(NaN)],
    ['a promise', Promise.resolve('id')],
    ['a symbol', Symbol('id')],
    ['a function', () => 'id'],
  ])('refuses %s, naming the method and the part', (description, value) => {
    const derive = () => nameOf(key, value);
    expect(derive).toThrow(LockUsageError);
    expect(derive).toThrow(`Shop.buy: ${part}`);
    expect(derive).toThrow(`is ${description}`);
    expect(derive).not.toThrow('hunter2');
  });
});

describe.each([
  ['@DistributedLock', DistributedLock],
  ['@LockRequest', LockRequest],
] as [string, (options?: object) => MethodDecorator][])('%s with no key', (_name, Lock) => {
  it.each([undefined, { waitTime: 5 }, { limit: 2 }])(
    'is refused with the old name: %j',
    (options) => {
      const define = () => {
        class Importer {
          @Lock(options)
          async run() {}
        }
        return Importer;
      };
      expect(define).toThrow(LockUsageError);
      expect(define).toThrow(/^Importer\.run: the lock needs a key.* write key: 'Importer\.run'$/);
    },
  );

  it('offers a function if the old name would be refused as a template', () => {
    expect(() => {
      class $e {
        @Lock()
        async run() {}
      }
      return $e;
    }).toThrow("write key: () => '$e.run'");
  });
});

describe('a template', () => {
  it.each([
    ['report', 'report'],
    ['order:#{0}:#{1.id}', 'order:7:v1'],
    ['#{ 1.lines.0.sku }', 'tea'],
    ['#{1.x-tenant}', 'acme'],
    ['{user:#{0}}:cart', '{user:7}:cart'],
    ['#{0}-#{1.id}', '7-v1'],
  ])('fills %s', (template, name) => {
    expect(nameOf(template, 7, { id: 'v1', lines: [{ sku: 'tea' }], 'x-tenant': 'acme' })).toBe(
      name,
    );
  });

  it('encodes a separator of its own choosing, where that keeps values apart', () => {
    expect(nameOf('#{0}-#{1}', 'a-b', 'c')).toBe('a%2Db-c');
    expect(nameOf('#{0}-#{1}', 'a', 'b-c')).toBe('a-b-c');
  });

  it('refuses a path that runs out', () => {
    expect(() => nameOf('#{0.user.id}', {})).toThrow(/#\{0\.user\.id\}.* is undefined/);
  });

  it.each(['', ' ', '#{id}', '#{0', '#{}', '#{0.}', '#{-1}', '#{0[1]}', '#{0}#{1}', '#{0}%#{1}'])(
    'refuses %j before any call',
    (template) => {
      expect(() => compileKey(template, 'Shop.buy')).toThrow(/^Shop\.buy: the key/);
    },
  );
});

describe("another language's placeholder in a template", () => {
  it.each([
    ['order:${id}', 'order:#{0}'],
    ['order:${0}', 'order:#{0}'],
    ['order:${ user.id }:${sku}:${user.org}', 'order:#{0.id}:#{1}:#{0.org}'],
    ['order:#{0}:${sku}', 'order:#{0}:#{1}'],
    ['order:#id', 'order:#{0}'],
    ['order_#voucher.id', 'order_#{0.id}'],
    ['order:#1', 'order:#{1}'],
    ['order:{0}', 'order:#{0}'],
    ['order:#{0}:{1.id}', 'order:#{0}:#{1.id}'],
    ['order:$0', 'order:#{0}'],
    ['order:$1:$2', 'order:#{0}:#{1}'],
    ['order:$id', 'order:#{0}'],
    ['order:{{ id }}', 'order:#{0}'],
    ['order:{id}', 'order:#{0}'],
    ['order:{}:{}', 'order:#{0}:#{1}'],
    ['order:<id>', 'order:#{0}'],
    ['order:%s:%d', 'order:#{0}:#{1}'],
    ['order::id', 'order:#{0}'],
    ['order::userId', 'order:#{0}'],
    ['orders/:slug', 'orders/#{0}'],
  ])('%s is refused before any call, with %s in its place', (template, corrected) => {
    for (const compile of [
      () => compileKey(template, 'Shop.buy'),
      () => compileKeys(['bank:#{0}', template], 'Shop.buy'),
    ]) {
      expect(compile).toThrow(LockUsageError);
      expect(compile).toThrow(`Write it like '${corrected}', where #{0} is the first argument`);
    }
    expect(() => compileKey(corrected, 'Shop.buy')).not.toThrow();
  });

  it.each([
    ['cart:${id}', "'cart:#{0.params.id}', where #{0} is the request"],
    ['cart:${req.user.id}', "'cart:#{0.user.id}'"],
    ['cart:#body.id', "'cart:#{0.body.id}'"],
    ['cart:#{1}', 'there is only the request'],
  ])('%s is refused for a request, in its terms', (template, advice) => {
    expect(() => compileKey(template, 'Shop.buy', true)).toThrow(advice);
  });

  it.each([
    ['{tenant}:#{0}', '{tenant}:7'],
    ['order:{#{0}}', 'order:{7}'],
    ['USER##{0}#PROFILE', 'USER#7#PROFILE'],
    ['$sys:#{0}', '$sys:7'],
    ...['cache::daily', 'Shop#buy', 'Feed.$items', 'sale:50%', 'a%3Ab'].map((it) => [it, it]),
  ])('is not seen in %s', (template, name) => {
    expect(nameOf(template, 7)).toBe(name);
  });

  it('can be kept as a constant, in the way that the error says', () => {
    expect(() => nameOf('{reports}:daily')).toThrow("a function: () => '{reports}:daily'");
    expect(nameOf(() => '{reports}:daily')).toBe('{reports}:daily');
  });
});

describe('a key function', () => {
  it('may give a whole name, which is used as it is', () => {
    expect(nameOf((id: number) => `{user:${id}}:cart`, 7)).toBe('{user:7}:cart');
  });

  it('may give a single part', () => {
    expect(nameOf((id: number) => id, 7)).toBe('7');
  });

  it.each([[undefined], [''], [[]], [{}], [Array(2)]])('may not give %j', (key) => {
    expect(() => nameOf(() => key)).toThrow(LockUsageError);
  });
});

describe('keys', () => {
  it('come from one function, or from a list of templates and functions', () => {
    const fromFunction = compileKeys((a: string) => [['account', a], 'ledger'], 'Bank.move');
    const fromList = compileKeys(['account:#{0}', () => 'ledger'], 'Bank.move');
    expect(fromFunction(undefined, ['a:1'])).toEqual(['account:a%3A1', 'ledger']);
    expect(fromList(undefined, ['a:1'])).toEqual(['account:a%3A1', 'ledger']);
  });

  it('are never none, and a bad one is named by its place', () => {
    const derive = compileKeys((keys: unknown) => keys, 'Bank.move');
    expect(() => derive(undefined, [[]])).toThrow('at least one key');
    expect(() => derive(undefined, ['name'])).toThrow('at least one key');
    expect(() => derive(undefined, [['a', ['b', null]]])).toThrow('part 1 of keys[1] is null');
  });
});

describe('an array of whole names', () => {
  const client = useRedis().stranger;
  const accounts = ['account:1', 'account:2'];

  it('is refused as a key, and as a name', async () => {
    expect(() => nameOf(() => accounts)).toThrow(/^Shop\.buy: the array lists whole names.*keys/);
    expect(() => client().getLock(accounts)).toThrow('getMultiLock(...names)');
    await expect(client().withLock(accounts, () => {})).rejects.toThrow('getMultiLock(...names)');
  });

  it('keeps its name through lockKey', () => {
    expect(client().getLock(lockKey(...accounts)).name).toBe('account%3A1:account%3A2');
  });

  it.each([
    [['account:1']],
    [['pair', 'account:1', 'account:2']],
    [['tenant:1', 'user:2']],
    [['https://a.example', 'https://b.example']],
    [['2026-01-31T10:00', '2026-01-31T10:30']],
  ])('is not what %j is taken for', (parts) => {
    expect([nameOf(() => parts), client().getLock(parts).name]).toEqual(
      Array(2).fill(lockKey(...parts)),
    );
  });
});

describe("keys that are one key's parts", () => {
  const PREFIX = 'payee';
  const partsOf = (id: string) => [PREFIX, id];
  const namesOf = (keys: unknown, ...args: unknown[]) =>
    compileKeys(keys, 'Bank.pay')({ prefix: PREFIX }, args);

  it.each([
    [['payee', '#{0}'], 'payee:#{0}'],
    [['#{0.id}', 'payee'], '#{0.id}:payee'],
    [['payee', '#{0}:#{1}'], 'payee:#{0}:#{1}'],
  ])('are refused before any call, as the list %j', (keys, key) => {
    const compile = () => compileKeys(keys, 'Bank.pay');
    expect(compile).toThrow(LockUsageError);
    expect(compile).toThrow(`write key: '${key}'. If separate locks are meant`);
    expect(compile).toThrow("write that member as () => 'payee'");
  });

  it.each<[(this: any, ...args: any[]) => unknown, unknown]>([
    [(id) => ['payee', id], 7],
    [(id) => ['payee', id], 'payee'],
    [(id) => ['payee', id], 'eu:7'],
    [(id) => ['payee', id], undefined],
    [(id) => [PREFIX, id], '7'],
    [(id) => [id, PREFIX], '7'],
    [(id) => partsOf(id), '7'],
    [(id) => [PREFIX, `${id}`], 7],
    [(id) => [PREFIX, Number(id)], '7'],
    [(id) => [PREFIX, id.trim().toLowerCase()], 'A'],
    [({ payee }) => [PREFIX, payee.id], { payee: { id: 7 } }],
    [(ids) => [PREFIX, ...ids], [7, 8]],
    [
      function (id) {
        return [this.prefix, id];
      },
      7,
    ],
  ])('are refused at every call of %s, with %j', (keys, argument) => {
    const derive = compileKeys(keys, 'Bank.pay');
    const call = () => derive({ prefix: PREFIX }, [argument]);
    expect(call).toThrow("write key: (id) => ['payee', id]. If separate locks are meant");
    expect(call).toThrow("write that member as ['payee']");
  });

  it('keep their names when they are written as the error says', () => {
    expect(namesOf([() => 'payee', '#{0}'], 7)).toEqual(['payee', '7']);
    expect(() => namesOf((id: string) => ['eu:payee', id], 'a:b')).toThrow("as ['eu', 'payee']");
    expect(namesOf((id: string) => [['eu', 'payee'], id], 'a:b')).toEqual(['eu:payee', 'a:b']);
    expect(() => namesOf((id: string) => ['{eu}', id], 'a')).toThrow("[() => '{eu}', (id) => id]");
    expect(namesOf([() => '{eu}', (id: string) => id], 'a:b')).toEqual(['{eu}', 'a:b']);
  });

  const rootOf = (node: any) => {
    while (node.parent) node = node.parent;
    return node;
  };

  it.each<[string[] | ((...args: any[]) => unknown), unknown[], string[]]>([
    [['a', 'b'], [], ['a', 'b']],
    [
      ['#{0}', '#{1}'],
      ['a', 'b'],
      ['a', 'b'],
    ],
    [['bank', 'account:#{0}'], [7], ['bank', 'account:7']],
    [() => ['a', 'b'], [], ['a', 'b']],
    [(a, b) => [`account:${a}`, `account:${b}`], [1, 2], ['account:1', 'account:2']],
    [(id) => ['bank', `account-${id}`], [7], ['bank', 'account-7']],
    [(names) => names, [['payee', '7']], ['payee', '7']],
    [(...names) => names, ['payee', 7], ['payee', '7']],
    [(from, to) => [from ?? 'house', to], [null, 'b'], ['house', 'b']],
    [(names) => names.map((it: string) => it.toLowerCase()), [['A', 'b']], ['a', 'b']],
    [(names) => names.toReversed(), [['a', 'b']], ['b', 'a']],
    [(node) => [rootOf(node).id, node.id], [{ id: 'b', parent: { id: 'a' } }], ['a', 'b']],
  ])('are not seen in %s', (keys, args, names) => {
    expect(namesOf(keys, ...args)).toEqual(names);
  });

  it('cost a function one extra call, and none if it nests its lists', () => {
    const flat = vi.fn((a: number, b: number) => [a, b]);
    const nested = vi.fn((a: number, b: number) => [[a], [b]]);
    for (const derive of [compileKeys(flat, 'Bank.pay'), compileKeys(nested, 'Bank.pay')]) {
      for (const id of [1, 2, 3]) derive(undefined, [id, 9]);
    }
    expect([flat.mock.calls.length, nested.mock.calls.length]).toEqual([4, 3]);
  });
});

describe('different arguments never share a key', () => {
  const unit = fc.constantFrom(
    ...[':', '%', '{', '}', '-', '.', '3', 'A', '%3A', '%2D', '\ud800', '\udc00', '\ufffd'],
  );
  const value = fc.string({ unit, minLength: 1, maxLength: 2 });

  it.each([
    ['k:#{0}:#{1}', 2, 2],
    ['{#{0}}#{1}', 2, 2],
    ['#{0}-#{1}.#{2}', 3, 3],
    ['#{0}3#{1}', 2, 2],
    [(...parts: string[]) => parts, 1, 3],
  ])('with %s', (key, minLength, maxLength) => {
    // Every draw is compared with every earlier one, by the bytes that Redis would get.
    const seen = new Map<string, string[]>();
    const derive = compileKey(key, 'Shop.buy');
    fc.assert(
      fc.property(fc.array(value, { minLength, maxLength }), (args) => {
        const bytes = Buffer.from(derive(undefined, args)).toString('hex');
        expect(seen.get(bytes) ?? args).toEqual(args);
        seen.set(bytes, args);
      }),
      { seed: 20_241, numRuns: 4000 },
    );
    expect(seen.size).toBeGreaterThan(1000);
  });
});
