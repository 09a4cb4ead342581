import type { LockService } from '../lock.service.js';
import type { LockModuleOptions } from './options.js';

/** What `forRoot` or `forRootAsync` was given. */
export const MODULE_OPTIONS = Symbol('LockModuleOptions');

/** `LockService`, by a token that names the remedy when Nest cannot resolve it. */
export const ROOT_SERVICE = Symbol('LockService, from LockModule.forRoot() in the root module');

/**
 * A global module that imports `LockCoreModule` and exports a `ServiceFactory` under this token
 * makes the app's `LockService`, whether or not the app imports `LockModule.forRoot` too.
 */
export const SERVICE_FACTORY = Symbol('LockServiceFactory');

export type ServiceFactory = (options: LockModuleOptions | undefined) => LockService;
