// Checks a literal template against a method's parameters. It refuses only what is surely wrong:
// where a type does not say what it holds, anything passes.

/** What the compiler asks of a template that has a bad placeholder, so that its error names it. */
interface NoSuchArgumentOrProperty<Placeholder> {
  readonly noSuchArgumentOrProperty: Placeholder;
}

/**
 * Asks nothing of a decorator's argument, unless a placeholder of its templates is not in `Args`.
 * Put it first in an intersection, since the compiler shortens the end of a type in its errors.
 */
export type TemplateCheck<Template extends string, Args> = Demand<BadPlaceholders<Template, Args>>;

/**
 * A look-up and not a conditional type. In a generic class the compiler cannot decide the condition,
 * and would then accept no template at all. With an undecided index it uses the index signature.
 */
type Demand<Bad> = {
  [verdict: string]: unknown;
  bad: NoSuchArgumentOrProperty<Bad>;
}[[Bad] extends [never] ? string : 'bad'];

type BadPlaceholders<Template, Args> = Template extends `${string}#{${infer Path}}${infer Rest}`
  ? | (true extends InArguments<Args, Trim<Path>> ? never : `#{${Path}}`)
    | BadPlaceholders<Rest, Args>
  : never;

type Space = ' ' | '\t' | '\n';
type Trim<Text> = Text extends `${Space}${infer Rest}` | `${infer Rest}${Space}`
  ? Trim<Rest>
  : Text;

/** Includes `true` if the path can be followed for some member of a union. So do the types below. */
type InArguments<Args, Path> = Args extends readonly unknown[]
  ? IsWritten<Path> extends false
    ? true
    : Path extends `${infer Index}.${infer Rest}`
      ? InArgument<Args, Index, Rest>
      : InArgument<Args, Path, ''>
  : true;

/** False for text that is put together when the program runs, as in `#{${index}}`. */
type IsWritten<Text> = {} extends Record<Text & string, unknown> ? false : true;

type InArgument<Args extends readonly unknown[], Index, Rest> = Index extends keyof Args
  ? Follow<Args[Index], Rest>
  : number extends Args['length']
    ? Follow<Args[number], Rest>
    : false;

type Follow<Value, Path> = Path extends ''
  ? true
  : unknown extends Value
    ? true
    : [NonNullable<Value>] extends [never]
      ? true
      : Path extends `${infer Name}.${infer Rest}`
        ? InProperty<NonNullable<Value>, Name, Rest>
        : InProperty<NonNullable<Value>, Path, ''>;

type InProperty<Value, Name, Rest> = Value extends unknown
  ? Name extends keyof Value
    ? Follow<Value[Name], Rest>
    : Name extends `${infer Index extends number & keyof Value}`
      ? Follow<Value[Index], Rest>
      : Name extends 'constructor'
        ? true
        : HasUnlistedProperties<Value>
  : never;

/** True of `object`, of a request, to which guards add things, and of a class with private members. */
type HasUnlistedProperties<Value> = Value extends string | number | bigint | boolean
  ? false
  : [keyof Value] extends [never]
    ? true
    : 'headers' | 'url' extends keyof Value
      ? true
      : { [Name in keyof Value]: Value[Name] } extends Value
        ? false
        : true;

/** A plain `infer` sees only the last overload. With fewer overloads than these, some repeat. */
export type ArgumentsOfOverloads<Method> = Method extends {
  (...args: infer A): unknown;
  (...args: infer B): unknown;
  (...args: infer C): unknown;
  (...args: infer D): unknown;
  (...args: infer E): unknown;
  (...args: infer F): unknown;
}
  ? A | B | C | D | E | F
  : unknown[];
