import type { Type } from '@nestjs/common';
import type { DiscoveryService } from '@nestjs/core';
import type { ProviderWrapper } from '../module/declared-providers.js';
import { type Annotation, annotationsOf } from './annotations.js';

/** One decorator on one method of a provider or controller. */
export interface FoundMethod {
  readonly provider: ProviderWrapper;
  readonly type: Type;
  readonly property: string | symbol;
  readonly annotation: Annotation;
  /** Those of all the method's decorators. */
  readonly siblings: readonly Annotation[];
}

/** An instance that is provided under several tokens counts once. */
export function findMethods(discovery: DiscoveryService): FoundMethod[] {
  const providers = [...discovery.getProviders(), ...discovery.getControllers()];
  const byInstance = new Map<unknown, ProviderWrapper>(
    providers.filter(({ isAlias }) => !isAlias).map((it) => [it.instance ?? it, it]),
  );
  return [...byInstance.values()].flatMap(methodsOf);
}

function methodsOf(provider: ProviderWrapper): FoundMethod[] {
  try {
    // A request-scoped class may have no instance yet.
    const prototype = (
      provider.instance ? Object.getPrototypeOf(provider.instance) : provider.metatype?.prototype
    ) as object | null | undefined;
    if (!prototype) return [];
    const type = prototype.constructor as Type;
    const all = annotationsOf(prototype);
    return all.map((found) => {
      const siblings = all
        .filter((it) => it.property === found.property)
        .map((it) => it.annotation);
      return { ...found, siblings, provider, type };
    });
  } catch {
    // A proxy that throws when it is read outside a request.
    return [];
  }
}
