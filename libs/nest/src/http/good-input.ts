// Replaces what a client sent with stand-ins. What the app made, such as `request.user`, stays as it
// is, and so does whatever no client could put right, such as a misspelt route parameter.
import { annotationsOf } from '../discovery/annotations.js';
import { standIn } from '../keys/stand-in.js';
import { type ClientParameter, clientParametersOf, pathParametersOf } from './nest-metadata.js';

type Fields = Record<string, unknown>;

/** Declared types of a body that is one value, and not an object with fields. */
const WHOLE_BODIES: readonly unknown[] = [String, Number, Boolean, Array];

export function goodRequest(request: unknown, handler: object): unknown {
  const { body, query, params, headers } = request as Fields;
  return Object.create(request as object, {
    body: { value: standIn(body) },
    query: { value: goodFields('query', query, handler) },
    params: { value: goodFields('params', params, handler) },
    headers: { value: goodFields('headers', headers, handler) },
  });
}

/** Nothing if the method `label` of `self` takes no argument from a client. */
export function goodArguments(
  self: object,
  label: string,
  args: readonly unknown[],
): unknown[] | undefined {
  const { property } =
    annotationsOf(Object.getPrototypeOf(self) as object).find(
      ({ annotation }) => annotation.label === label,
    ) ?? {};
  if (property === undefined) return undefined;
  const parameters = clientParametersOf(self, property);
  if (parameters.length === 0) return undefined;

  const handler = Reflect.get(self, property) as object;
  const types = Reflect.getMetadata('design:paramtypes', self, property) as unknown[] | undefined;
  const goodValue = ({ index, source, field }: ClientParameter): unknown => {
    const real = args[index];
    if (source === 'request') return goodRequest(real, handler);
    if (field === undefined) {
      return WHOLE_BODIES.includes(types?.[index])
        ? standIn(real)
        : goodFields(source, real, handler);
    }
    // Nest puts a header's name in lower case itself.
    const name = source === 'headers' ? field.toLowerCase() : field;
    return goodFields(source, { [name]: real }, handler)[name];
  };
  const good = [...args];
  for (const parameter of parameters) good[parameter.index] = goodValue(parameter);
  return good;
}

/** An object that is no part of a key itself, and has every field that a client could send. */
function goodFields(source: ClientParameter['source'], real: unknown, handler: object): Fields {
  const get = (_target: Fields, name: string | symbol): unknown => {
    if (typeof name === 'symbol' || name === 'toString') return undefined;
    const value = (real as Fields | null | undefined)?.[name];
    const couldBeSent =
      source === 'params'
        ? value !== undefined || pathParametersOf(handler).includes(name)
        : source !== 'headers' || name === name.toLowerCase();
    return couldBeSent ? standIn(value) : undefined;
  };
  return new Proxy({}, { get });
}
