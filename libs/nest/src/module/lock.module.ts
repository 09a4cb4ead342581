import { type DynamicModule, Module, type Provider } from '@nestjs/common';
import { LockUsageError } from '../../../core/src/index.js';
import { featureProviders } from './feature-providers.js';
import { LockCoreModule } from './lock-core.module.js';
import type {
  LockDeclaration,
  LockModuleAsyncOptions,
  LockModuleOptions,
  LockOptionsFactory,
} from './options.js';
import { MODULE_OPTIONS } from './tokens.js';

let roots = 0;

@Module({})
export class LockModule {
  /** Connects to Redis and makes locks available everywhere. Import it once, in the root module. */
  static forRoot(options: LockModuleOptions): DynamicModule {
    // Not useValue: Nest 10 serialises that to name the module, and it may hold a live client.
    return LockModule.forRootAsync({ useFactory: () => options });
  }

  /** The same, with options that other providers supply. */
  static forRootAsync(options: LockModuleAsyncOptions): DynamicModule {
    // Nest 10 merges modules that look alike, which would hide a second root with other options.
    const identity = { provide: `LockModule root ${++roots}`, useValue: true };
    return {
      module: LockModule,
      global: true,
      imports: [...(options.imports ?? []), LockCoreModule],
      providers: [...optionsProviders(options), identity],
      exports: [MODULE_OPTIONS],
    };
  }

  /** Declares the locks that the importing module injects with `@InjectLock`. */
  static forFeature(declarations: readonly LockDeclaration[]): DynamicModule {
    const providers = featureProviders(declarations);
    return { module: LockModule, providers, exports: providers };
  }
}

function optionsProviders(options: LockModuleAsyncOptions): Provider[] {
  const { useFactory, inject = [], useClass, useExisting } = options;
  if ([useFactory, useClass, useExisting].filter(Boolean).length !== 1) {
    throw new LockUsageError(
      'LockModule.forRootAsync needs exactly one of useFactory, useClass and useExisting',
    );
  }
  if (useFactory) return [{ provide: MODULE_OPTIONS, useFactory, inject }];
  const fromFactory: Provider = {
    provide: MODULE_OPTIONS,
    useFactory: (factory: LockOptionsFactory) => factory.createLockOptions(),
    inject: [(useClass ?? useExisting)!],
  };
  return useClass ? [useClass, fromFactory] : [fromFactory];
}
