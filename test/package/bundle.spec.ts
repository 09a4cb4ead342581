import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { describe, expect, it } from 'vitest';

const DIST = fileURLToPath(new URL('../../dist', import.meta.url));

/** Everything that loading `file` loads: our files by their paths, and packages by their names. */
function loadedBy(file: string, found = new Set([file])): Set<string> {
  const imports = /^(?:import (?:.* from )?|(?:\w+ \w+ = )?require\()"(.+?)"/gm;
  for (const [, name = ''] of readFileSync(file, 'utf8').matchAll(imports)) {
    const isOurs = name.startsWith('.');
    const target = isOurs ? join(dirname(file), name) : name;
    if (found.has(target)) continue;
    found.add(target);
    if (isOurs) loadedBy(target, found);
  }
  return found;
}

describe.each(['esm', 'cjs'])('the %s build', (format) => {
  const folder = join(DIST, format);
  const loadedFor = (library: string) => [...loadedBy(join(folder, library, 'src/index.js'))];

  it('loads neither Nest, rxjs nor ioredis for the core', () => {
    const packages = loadedFor('core').filter(
      (it) => !it.startsWith(DIST) && !it.startsWith('node:'),
    );
    expect(packages.sort()).toEqual(['cluster-key-slot', 'ms']);
  });

  it('loads four files at most for the main entry point, and the loader of ioredis', () => {
    const files = loadedFor('nest').filter(
      (it) => it.startsWith(DIST) && !it.endsWith('/load-ioredis.cjs'),
    );
    expect(files.length).toBeLessThanOrEqual(4);
  });

  it('gives its name back to each class and function that the bundler has numbered', () => {
    const files = readdirSync(folder, { recursive: true, encoding: 'utf8' });
    for (const file of files.filter((it) => it.endsWith('.js'))) {
      const code = readFileSync(join(folder, file), 'utf8');
      const numbered = /(?:class|function\*?) (\w+)\$\d|(\w+)\$\d+ = class\b/g;
      for (const [, declared, assigned] of code.matchAll(numbered)) {
        const name = declared ?? assigned;
        const named = new RegExp(`__name\\)?\\(.+, "${name}"\\)|= class ${name}\\b`);
        expect(named.test(code), `${name} in ${file}`).toBe(true);
      }
    }
  });
});
