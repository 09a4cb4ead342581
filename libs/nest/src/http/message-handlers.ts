// Not public API of Nest: `ApplicationConfig.getGlobalFilters`, which this file wraps.
import type { Type } from '@nestjs/common';
import { ApplicationConfig, type DiscoveryService, MetadataScanner } from '@nestjs/core';
import { messageFilter } from './message.filter.js';
import { addLastFilter, isGateway, isMessageHandler } from './nest-metadata.js';

let isInEveryConfig = false;

/** Reaches the handlers that the app's global filters do not. Nest must not have bound them yet. */
export function answerLockErrorsInMessages(discovery: DiscoveryService): void {
  // Nest asks no global filter for a gateway.
  for (const { metatype } of discovery.getProviders()) {
    if (typeof metatype === 'function' && isGateway(metatype))
      addLastFilter(metatype, messageFilter);
  }
  const controllers = discovery.getControllers();
  if (controllers.some(({ metatype }) => metatype && handlesMessages(metatype as Type))) {
    addToEveryConfig();
  }
}

function handlesMessages(controller: Type): boolean {
  const prototype = controller.prototype as Record<string, object>;
  const methods = new MetadataScanner().getAllMethodNames(prototype);
  return methods.some((name) => isMessageHandler(prototype[name]!));
}

/**
 * `connectMicroservice` gives a hybrid app's microservice a configuration of its own, which no
 * provider can reach. A filter on the controller would do, but Nest would ask it before the app's
 * global filters. The first in this list is asked last.
 */
function addToEveryConfig(): void {
  if (isInEveryConfig) return;
  isInEveryConfig = true;
  const { prototype } = ApplicationConfig;
  const original = Reflect.get(prototype, 'getGlobalFilters');
  prototype.getGlobalFilters = function getGlobalFilters() {
    return [messageFilter, ...original.call(this)];
  };
}
