import { parseArgs } from 'node:util';
import { z } from 'zod';

type Flags = Record<string, z.ZodType>;

const flagOf = (name: string): string => name.replace(/[A-Z]/g, (c) => `-${c.toLowerCase()}`);
const isSwitch = (schema: z.ZodType): boolean => schema.safeParse(true).success;

/** A whole number in a range, given as a number or as its digits. */
export function wholeNumber(min: number, max: number): z.ZodType<number> {
  const error = `must be a whole number from ${min} to ${max}`;
  return z.preprocess(
    (given) => (typeof given === 'string' && /^\s*\d+\s*$/.test(given) ? Number(given) : given),
    z.int(error).min(min, error).max(max, error),
  );
}

/** Reads the command line by a schema, in which `noLock` is `--no-lock`. Exits on bad flags. */
export function readFlags<Schema extends z.ZodObject<Flags>>(
  command: string,
  schema: Schema,
): z.output<Schema> {
  const flags = Object.entries(schema.shape);
  const refuse = (reason: string): never => {
    console.error(`${reason}\nSee: ${command} -- --help`);
    return process.exit(2);
  };

  let values: Record<string, unknown>;
  try {
    const options = flags.map(
      ([name, flag]) => [flagOf(name), { type: isSwitch(flag) ? 'boolean' : 'string' }] as const,
    );
    ({ values } = parseArgs({
      options: { ...Object.fromEntries(options), help: { type: 'boolean', short: 'h' } },
    }));
  } catch (error) {
    return refuse((error as Error).message);
  }
  if (values.help) {
    console.log([`Usage: ${command} -- [flags]\n`, ...flags.map(helpLine)].join('\n'));
    process.exit(0);
  }

  const read = schema.safeParse(
    Object.fromEntries(flags.map(([name]) => [name, values[flagOf(name)]])),
  );
  if (read.success) return read.data;
  return refuse(
    read.error.issues
      .map(({ path, message }) => `--${flagOf(String(path[0]))} ${message}`)
      .join('\n'),
  );
}

function helpLine([name, schema]: [string, z.ZodType]): string {
  const usage = `--${flagOf(name)}${isSwitch(schema) ? '' : ' <value>'}`;
  const fallback = schema.parse(undefined);
  const note = fallback ? ` (default ${JSON.stringify(fallback)})` : '';
  return `  ${usage.padEnd(24)}${schema.description}${note}`;
}
