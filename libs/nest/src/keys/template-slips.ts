const PATH = String.raw`[\w$]+(?:\.[\w$-]+)*`;
/** In `USER#PROFILE` and `Feed.$items`, the sign is part of a word. */
const AT_WORD_START = String.raw`(?<![A-Za-z\d.])`;

/** Placeholders of other languages. Each pattern's one group is the path, if it has any. */
const ALWAYS_SLIPS = [
  String.raw`\$\{([^{}]+)\}`,
  String.raw`\{\{\s*(${PATH})\s*\}\}`,
  String.raw`\{\s*(\d(?:\.[\w$-]+)*)\s*\}`,
  String.raw`${AT_WORD_START}#(${PATH})`,
  String.raw`${AT_WORD_START}(\$\d)\b`,
];

/** Beside a real placeholder these are taken as meant: `{tenant}:#{0}` has a Redis hash tag. */
const SLIPS_IN_A_CONSTANT = [
  String.raw`\{\s*(${PATH})?\s*\}`,
  String.raw`<(${PATH})>`,
  String.raw`${AT_WORD_START}\$(${PATH})`,
  String.raw`%[sd]\b`,
  String.raw`(?<=/):(\w+)`,
  // `cache::daily` is a common way to write a constant.
  String.raw`(?<=:):(id|\w+(?:Id|_id))\b`,
];

export interface Slip {
  /** The first piece of text that was meant as a placeholder. */
  readonly text: string;
  /** The template as it was probably meant. */
  readonly corrected: string;
}

/**
 * Finds text that would make all calls share a lock, although it was meant to be filled in.
 * `pieces` alternate between literal text and the path of a real placeholder.
 */
export function findSlip(pieces: readonly string[], isRequest: boolean): Slip | undefined {
  const patterns = pieces.length > 1 ? ALWAYS_SLIPS : [...ALWAYS_SLIPS, ...SLIPS_IN_A_CONSTANT];
  const slips = new RegExp(patterns.join('|'), 'g');
  const taken = pieces.filter((_piece, at) => at % 2 === 1).map((path) => parseInt(path));
  const firstFree = Math.max(-1, ...taken) + 1;
  const names: string[] = [];
  let text: string | undefined;

  /** A name says nothing of its position, so names are numbered as they come. */
  const guessPath = (path: string): string => {
    const [root = '', ...rest] = path.trim().split('.');
    if (/^\d+$/.test(root)) return [root, ...rest].join('.');
    if (isRequest) return /^req(uest)?$/.test(root) ? ['0', ...rest].join('.') : requestPath(path);
    if (root === '' || !names.includes(root)) names.push(root);
    return [firstFree + names.lastIndexOf(root), ...rest].join('.');
  };

  const corrected = pieces.map((piece, at) => {
    if (at % 2 === 1) return `#{${piece}}`;
    // After a placeholder, the text begins in the middle of a word.
    const lead = at === 0 ? '' : 'x';
    const replaced = (lead + piece).replace(slips, (slip, ...groups: unknown[]) => {
      text ??= slip;
      const path = groups.slice(0, -2).find((group) => typeof group === 'string');
      return `#{${guessPath(path ?? '')}}`;
    });
    return replaced.slice(lead.length);
  });
  return text === undefined ? undefined : { text, corrected: corrected.join('') };
}

function requestPath(path: string): string {
  return path.includes('.') ? `0.${path}` : `0.params.${path || 'id'}`;
}
