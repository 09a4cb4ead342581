import { inspect } from 'node:util';
import { LockUsageError } from '../../../core/src/index.js';
import { encodePart, refusePart, reservedBefore } from '../../../core/src/internal.js';
import { findSlip } from './template-slips.js';

interface Placeholder {
  readonly where: string;
  /** The argument's position. */
  readonly index: number;
  /** The properties to follow from the argument. */
  readonly properties: readonly string[];
  readonly reserved: RegExp | undefined;
  /** The literal text up to the next placeholder. */
  readonly tail: string;
}

const PLACEHOLDER = /#\{\s*((?:0|[1-9]\d*)(?:\.[^.{}[\]\s]+)*)\s*\}/;

/** Parses a template such as `order:#{0}:#{1.id}` once, into a function of the arguments. */
export function compileTemplate(
  template: string,
  label: string,
  isRequest: boolean,
): (args: readonly unknown[]) => string {
  const refuse = (problem: string): never => {
    throw new LockUsageError(`${label}: the key ${JSON.stringify(template)} ${problem}`);
  };
  if (template.trim() === '') refuse(`is empty. Write a name, such as 'order:#{0}'`);

  const pieces = template.split(PLACEHOLDER);
  if (pieces.some((piece) => piece.includes('#{'))) {
    refuse('has a malformed placeholder. Write #{0} for the first argument, #{1.id} for a path');
  }
  const slip = findSlip(pieces, isRequest);
  if (slip) {
    refuse(
      `has ${slip.text}, which is never filled in, so different calls would share a lock. ` +
        `Write it like ${inspect(slip.corrected)}, where #{0} is the ` +
        `${isRequest ? 'request' : 'first argument'}. ${howToKeep(template, slip.text)}`,
    );
  }
  const head = pieces[0]!;
  const placeholders: Placeholder[] = [];
  for (let at = 1; at < pieces.length; at += 2) {
    const [path, tail] = [pieces[at]!, pieces[at + 1]!];
    // Between two values there must be a character that the first cannot contain.
    const needsSeparator = at + 2 < pieces.length && !/[:{}]/.test(tail);
    if (needsSeparator && !/^(?!%)[ -~]/.test(tail)) {
      refuse(`would give different arguments the same name. Put ":" after #{${path}}`);
    }
    const [index, ...properties] = path.split('.');
    if (isRequest && index !== '0') refuse(`has #{${path}}, but there is only the request, #{0}`);
    placeholders.push({
      where: `${label}: #{${path}} in the key ${JSON.stringify(template)}`,
      index: Number(index),
      properties,
      reserved: needsSeparator ? reservedBefore(tail[0]!) : undefined,
      tail,
    });
  }

  return (args) => {
    let name = head;
    for (const { where, index, properties, reserved, tail } of placeholders) {
      const value = follow(args[index], properties);
      name += (encodePart(value, reserved) ?? refusePart(where, value)) + tail;
    }
    return name;
  };
}

/** The template with `text` in place of every placeholder. */
export function fillAll(template: string, text: string): string {
  return template.replace(new RegExp(PLACEHOLDER, 'g'), text);
}

/** The source code of a `key` that gives exactly `name`. */
export function keyForConstant(name: string): string {
  return findSlip([name], false) ? `() => ${inspect(name)}` : inspect(name);
}

function howToKeep(template: string, slip: string): string {
  // No lock's name may hold this, however it is written.
  if (slip.startsWith('${')) return 'A template takes plain quotes and no $';
  const example = PLACEHOLDER.test(template) ? '' : `: ${keyForConstant(template)}`;
  return `If the text is meant as it is, return the name from a function${example}`;
}

function follow(start: unknown, path: readonly string[]): unknown {
  let value = start;
  for (const step of path) value = (value as Record<string, unknown> | null | undefined)?.[step];
  return value;
}
