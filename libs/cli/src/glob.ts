const PART = /\[(\^?)((?:\\.|[^\]])*)\]?|\\?(.)/gsu;
const MEMBER = /\\(.)|(.)(?:-(.))?/gsu;

/** Reads a glob as Redis does, so that a pattern means the same on every store. */
export function globToRegExp(glob: string): RegExp {
  const parts = [...glob.matchAll(PART)].map(([part, not, members, character]) => {
    if (part === '*') return '.*';
    if (part === '?') return '.';
    return character ? literal(character) : `[${not}${members!.replaceAll(MEMBER, range)}]`;
  });
  return new RegExp(`^${parts.join('')}$`, 'su');
}

function range(_member: string, escaped: string, from = escaped, to = from): string {
  const ends = [from, to].sort((a, b) => a.codePointAt(0)! - b.codePointAt(0)!);
  return ends.map(literal).join('-');
}

function literal(character: string): string {
  return `\\u{${character.codePointAt(0)!.toString(16)}}`;
}
