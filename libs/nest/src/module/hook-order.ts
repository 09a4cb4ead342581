// Not public API of Nest: `Module.addProvider` and `Module.distance`.
//
// Nest has no way to ask for the first or the last lifecycle hook, and its minor releases have
// changed the order of modules. test/package checks both functions on each major version.
import type { OnApplicationShutdown, OnModuleDestroy, Type } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';

/**
 * Gives `hooks` to Nest's own core module. Every other module depends on that one, so it is the last
 * to shut down however the rest are ordered. It also gets its hooks when ours is a lazy module.
 */
export function addLastHooks(
  modules: ModulesContainer,
  hooks: OnModuleDestroy & OnApplicationShutdown,
): void {
  const core = [...modules.values()].find((module) => module.hasProvider(ModulesContainer));
  core?.addProvider({ provide: Symbol('LockModule shutdown hooks'), useValue: hooks });
  // Only Nest 10 ranks it with the root module, and shuts down the lower distance later.
  if (core?.distance === 0) core.distance = -1;
}

/**
 * Decides only when jobs and leaders start and stop: locks work in any order of the hooks.
 *
 * The `shallowest` module starts last, unless a global module injects from it. It shuts down first,
 * except on Nest 10, where the `deepest` does. Call this from a constructor, because Nest sorts the
 * modules once, before the first hook.
 */
export function setModuleDepth(
  modules: ModulesContainer,
  type: Type,
  depth: 'deepest' | 'shallowest',
): void {
  for (const module of modules.values()) {
    // Past Number.MAX_VALUE, which is where Nest puts global modules.
    if (module.metatype === type) module.distance = depth === 'deepest' ? Infinity : -Infinity;
  }
}
