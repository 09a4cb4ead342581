import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, it, vi } from 'vitest';
import { compileExamples, root } from './compile.js';
import { brokenLinksOf, examplesOf, readPage, type Page } from './markdown.js';

// The compiler takes tens of seconds on a busy machine.
vi.setConfig({ hookTimeout: 300_000, testTimeout: 300_000 });

const manual = readdirSync(join(root, 'docs'))
  .filter((name) => name.endsWith('.md'))
  .map((name) => `docs/${name}`);
const pages = new Map(['README.md', ...manual].map((name) => [name, readPage(join(root, name))]));

const faulty: Page = {
  path: join(root, 'docs/faulty.md'),
  text: [
    '# A `faulty` page',
    '```ts',
    "import { createLockClient } from 'nestjs-rlock/core';",
    "const locks = createLockClient({ redis: 'redis://127.0.0.1' });",
    "const handle = await locks.getLock('stock').tryLock();",
    'await handle.unlock();',
    '```',
    '```ts',
    'await locks.close();',
    '```',
    '```sh',
    '# A comment',
    'echo "[code](no-link.md)"',
    '```',
    '[good](../README.md#nestjs-rlock) [good](#a-faulty-page) [good](https://example.com/a#b)',
    '[bad](no-page.md) [bad](../README.md#no-heading) [`bad`](#a-comment) ![bad](no-image.png)',
    '[bad]: no-reference.md',
  ].join('\n'),
};

let errorsOf: (page: Page) => string[];
beforeAll(() => {
  errorsOf = compileExamples([...pages.values(), faulty]);
});

describe.each([...pages])('%s', (_, page) => {
  if (examplesOf(page).length > 0) {
    it('has examples that compile', () => expect(errorsOf(page)).toEqual([]));
  }

  it('has links that resolve', () => expect(brokenLinksOf(page)).toEqual([]));
});

it('has the README link to every page of the manual', () => {
  const { text } = pages.get('README.md')!;
  expect(manual.filter((name) => !text.includes(`](${name})`))).toEqual([]);
});

describe('on a faulty page, the check', () => {
  it('finds a misuse of the library, and a name borrowed from another example', () => {
    expect(errorsOf(faulty)).toEqual([
      "docs/faulty.md:6: 'handle' is possibly 'null'.",
      expect.stringContaining("docs/faulty.md:9: Cannot find name 'locks'."),
    ]);
  });

  it('finds each missing file and heading', () => {
    expect(brokenLinksOf(faulty)).toEqual([
      'no-page.md',
      '../README.md#no-heading',
      '#a-comment',
      'no-image.png',
      'no-reference.md',
    ]);
  });
});
