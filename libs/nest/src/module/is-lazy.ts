// Not public API of Nest: `Module.imports`, and the root module's place in `ModulesContainer`.
//
// Nest runs no start-up hook in a lazy module, and does not say that a module is one. The root
// module is scanned first, and leads to every module that is not lazy. test/nest checks it.
import type { Type } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';

export function isLazy(modules: ModulesContainer, type: Type): boolean {
  const root = [...modules.values()].find((module) => !module.hasProvider(ModulesContainer));
  const reached = new Set(root ? [root] : []);
  // A set iterates over what is added meanwhile.
  for (const module of reached) for (const imported of module.imports) reached.add(imported);
  return ![...reached].some(({ metatype }) => metatype === type);
}
