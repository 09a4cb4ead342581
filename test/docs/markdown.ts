import { existsSync, readFileSync } from 'node:fs';
import { dirname, resolve } from 'node:path';

export interface Page {
  /** Absolute. */
  readonly path: string;
  readonly text: string;
}

export interface Example {
  readonly page: Page;
  /** The line of the page that the code starts on, counted from 1. */
  readonly line: number;
  readonly code: string;
}

const FENCED_BLOCK = /^[ \t]*(?<fence>`{3,})(?<language>\w*).*\n(?<code>[^]*?)^[ \t]*\k<fence>$/gm;
const INLINE_LINK = /\]\(([^)\s]+)[^)]*\)/g;
const LINK_DEFINITION = /^\[[^\]^]+\]: +(\S+)/gm;

export function readPage(path: string): Page {
  return { path, text: readFileSync(path, 'utf8') };
}

export function examplesOf(page: Page): Example[] {
  return [...page.text.matchAll(FENCED_BLOCK)]
    .filter(({ groups }) => ['ts', 'typescript'].includes(groups!.language!))
    .map(({ groups, index }) => ({
      page,
      line: page.text.slice(0, index).split('\n').length + 1,
      code: groups!.code!,
    }));
}

/** The relative links of a page that lead to no file, or to no heading. */
export function brokenLinksOf(page: Page): string[] {
  const text = proseOf(page).replaceAll(/`[^`\n]*`/g, '');
  return [...text.matchAll(INLINE_LINK), ...text.matchAll(LINK_DEFINITION)]
    .map(([, link]) => link!)
    .filter((link) => !/^[a-z]+:/.test(link) && !resolves(page, link));
}

function resolves(page: Page, link: string): boolean {
  const [file, anchor] = decodeURI(link).split('#');
  if (!file) return anchorsOf(page).has(anchor!);
  const path = resolve(dirname(page.path), file);
  if (!existsSync(path)) return false;
  return !anchor || !path.endsWith('.md') || anchorsOf(readPage(path)).has(anchor);
}

/** As GitHub makes them, which numbers a repeated heading. */
function anchorsOf(page: Page): Set<string> {
  const anchors = new Set<string>();
  for (const [, heading] of proseOf(page).matchAll(/^#{1,6} +(.+)$/gm)) {
    const slug = heading!
      .toLowerCase()
      .replaceAll(INLINE_LINK, '')
      .replaceAll(/[^\p{L}\p{N}_ -]/gu, '')
      .replaceAll(' ', '-');
    let anchor = slug;
    for (let repeat = 1; anchors.has(anchor); repeat++) anchor = `${slug}-${repeat}`;
    anchors.add(anchor);
  }
  return anchors;
}

function proseOf(page: Page): string {
  return page.text.replaceAll(FENCED_BLOCK, '');
}
