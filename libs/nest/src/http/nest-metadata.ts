// Not public API of Nest: the metadata that its decorators leave on handlers and their classes.
//
// The keys of @nestjs/microservices and @nestjs/websockets are written out, since an app need not
// have those packages.
import {
  EXCEPTION_FILTERS_METADATA,
  PATH_METADATA,
  ROUTE_ARGS_METADATA,
} from '@nestjs/common/constants.js';

/** `body` is also a message's payload, and a resolver's arguments. */
export type Source = 'request' | 'body' | 'query' | 'params' | 'headers';

/** A parameter that Nest fills with what the client sent. */
export interface ClientParameter {
  readonly index: number;
  readonly source: Source;
  /** The `id` of `@Param('id')`. */
  readonly field?: string | undefined;
}

/** By Nest's number for each parameter decorator. Only 3 means the same on other transports. */
const HTTP_SOURCES: Partial<Record<string, Source>> = {
  0: 'request',
  3: 'body',
  4: 'query',
  5: 'params',
  6: 'headers',
};
const OTHER_SOURCES: Partial<Record<string, Source>> = { 3: 'body' };

export function clientParametersOf(instance: object, property: string | symbol): ClientParameter[] {
  const handler = Reflect.get(instance, property) as object;
  const declared = Reflect.getMetadata(ROUTE_ARGS_METADATA, instance.constructor, property) as
    Record<string, { index: number; data?: unknown }> | undefined;
  if (!declared) {
    // With no parameter decorators, Nest passes (data, context) or (socket, data).
    if (isMessageHandler(handler)) return [{ index: 0, source: 'body' }];
    const isSocketHandler = Reflect.hasMetadata('websockets:message_mapping', handler);
    return isSocketHandler ? [{ index: 1, source: 'body' }] : [];
  }
  const sources = Reflect.hasMetadata(PATH_METADATA, handler) ? HTTP_SOURCES : OTHER_SOURCES;
  return Object.entries(declared).flatMap(([key, { index, data }]) => {
    const source = sources[key.split(':')[0]!];
    return source ? [{ index, source, field: typeof data === 'string' ? data : undefined }] : [];
  });
}

/** The names of the parameters in a route's own path. */
export function pathParametersOf(handler: object): string[] {
  return String(Reflect.getMetadata(PATH_METADATA, handler)).match(/(?<=[:*])\w+/g) ?? [];
}

export function isMessageHandler(handler: object): boolean {
  return Reflect.hasMetadata('microservices:pattern', handler);
}

export function isGateway(type: object): boolean {
  return Reflect.hasMetadata('websockets:is_gateway', type);
}

/** Unlike `@UseFilters`, makes `filter` the last of the class's filters that Nest asks. */
export function addLastFilter(type: object, filter: object): void {
  const filters = (Reflect.getMetadata(EXCEPTION_FILTERS_METADATA, type) ?? []) as object[];
  if (filters.includes(filter)) return;
  Reflect.defineMetadata(EXCEPTION_FILTERS_METADATA, [filter, ...filters], type);
}
