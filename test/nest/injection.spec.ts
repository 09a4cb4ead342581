import { setImmediate } from 'node:timers/promises';
import {
  Controller,
  Get,
  Inject,
  Injectable,
  Module,
  type ModuleMetadata,
  Scope,
} from '@nestjs/common';
import { LazyModuleLoader, ModuleRef } from '@nestjs/core';
import { Test } from '@nestjs/testing';
import { ClsModule, InjectableProxy } from 'nestjs-cls';
import { describe, expect, it } from 'vitest';
import {
  currentLock,
  DistributedLock,
  InjectLock,
  LockModule,
  LockRequest,
  LockService,
} from 'nestjs-rlock';
import { useRedis } from './harness.js';

const redis = useRedis();

@Injectable()
class Base {
  @DistributedLock('k')
  async held() {
    return currentLock()?.name;
  }

  viaSelf() {
    return this.held();
  }
}

describe('is locked', () => {
  it('on a self-call', async () => {
    expect(await (await redis.instance(Base)).viaSelf()).toBe('k');
  });

  it('when inherited, beside injected properties and locks of the subclass', async () => {
    class Child extends Base {
      @Inject(ModuleRef) readonly moduleRef!: ModuleRef;

      @DistributedLock('child')
      async own() {
        return [currentLock()?.name, await super.held()];
      }
    }
    const child = await redis.instance(Child);
    expect(await child.own()).toEqual(['child', 'k']);
    expect(child.moduleRef).toBeDefined();
  });

  it('by its own app, with two apps in one process', async () => {
    class Prefixed {
      @DistributedLock('k')
      async keys() {
        return redis.server.admin.keys('?:k');
      }
    }
    const first = await redis.instance(Prefixed, { prefix: 'a:' });
    const second = await redis.instance(Prefixed, { prefix: 'b:' });
    expect([await first.keys(), await second.keys()]).toEqual([['a:k'], ['b:k']]);
  });

  it.each([Scope.REQUEST, Scope.TRANSIENT])('in scope %i', async (scope) => {
    const app = await redis.start({ providers: [{ provide: Base, useClass: Base, scope }] });
    expect(await (await app.resolve(Base)).held()).toBe('k');
  });

  it('in a lazy module', async () => {
    @Module({ providers: [Base] })
    class LazyModule {}
    const lazy = await (await redis.start({})).get(LazyModuleLoader).load(() => LazyModule);
    expect(await lazy.get(Base).held()).toBe('k');
  });

  it('after compile() with no init()', async () => {
    expect(await (await redis.compile({ providers: [Base] })).get(Base).held()).toBe('k');
  });

  it('from a factory that resolves after LockModule is ready, with no init()', async () => {
    const useFactory = () => setImmediate(new Base());
    const app = await redis.compile({
      providers: [{ provide: Base, useFactory, inject: [LockService] }],
    });
    expect(await app.get(Base).held()).toBe('k');
  });

  it('when made by ModuleRef.create', async () => {
    const made = await (await redis.start({})).get(ModuleRef).create(Base);
    expect(await made.held()).toBe('k');
  });

  it.each([
    ['useFactory', { provide: Base, useFactory: async () => new Base() }],
    ['useValue', { provide: Base, useValue: new Base() }],
  ])('from %s, in the first hook of a global module', async (_how, provider) => {
    let held: string | undefined;
    @Module({ providers: [provider] })
    class EarlyModule {
      constructor(private readonly base: Base) {}
      async onModuleInit() {
        held = await this.base.held();
      }
    }
    const app = await Test.createTestingModule({
      imports: [
        { module: EarlyModule, global: true },
        LockModule.forRoot({ redis: redis.server.url }),
      ],
    }).compile();
    await app.init();
    await app.close();
    expect(held).toBe('k');
  });

  it('beside providers that are frozen, empty or strict proxies', async () => {
    @InjectableProxy()
    class PerRequest {}
    const app = await redis.start({
      imports: [
        ClsModule.forRoot({ global: true }),
        ClsModule.forFeatureAsync({ useClass: PerRequest, strict: true }),
      ],
      providers: [
        Base,
        { provide: 'frozen', useValue: Object.freeze(new Base()) },
        { provide: 'empty', useValue: null },
      ],
    });
    expect(await app.get(Base).held()).toBe('k');
    await expect(app.get('frozen').held()).rejects.toThrow('not connected');
  });
});

describe('throws, with the remedy', () => {
  const remedy = /Base\.held did not run.*let Nest construct the class.*LockService\.withLock/;

  it('after a manual new', async () => {
    await redis.instance(Base);
    await expect(new Base().held()).rejects.toThrow(remedy);
  });

  it('from a request-scoped factory', async () => {
    const app = await redis.start({
      providers: [{ provide: Base, useFactory: () => new Base(), scope: Scope.REQUEST }],
    });
    await expect((await app.resolve(Base)).held()).rejects.toThrow(remedy);
  });

  it('in a constructor', async () => {
    class Eager extends Base {
      readonly outcome = this.held().catch((error: Error) => error.message);
    }
    expect(await (await redis.instance(Eager)).outcome).toMatch(remedy);
  });

  it('when detached from its instance', async () => {
    const base = await redis.instance(Base);
    await expect(base.held.call(undefined)).rejects.toThrow(remedy);
  });

  @Controller()
  class Route {
    @Get()
    @LockRequest('k')
    get() {}
  }

  class Undeclared {
    constructor(@InjectLock('stock') readonly lock: unknown) {}
  }

  it.each<[string, ModuleMetadata, string]>([
    ['@DistributedLock', { providers: [Base] }, 'LockModule.forRoot()'],
    ['a bare LockModule', { imports: [LockModule], providers: [Base] }, 'LockModule.forRoot()'],
    ['@LockRequest', { controllers: [Route] }, 'LockModule.forRoot()'],
    ['forFeature', { imports: [LockModule.forFeature(['k'])] }, 'LockModule.forRoot()'],
    ['@InjectLock', { providers: [Undeclared] }, '"stock" of LockModule.forFeature()'],
  ])('at start-up, for %s with no module behind it', async (_what, metadata, remedy) => {
    await expect(Test.createTestingModule(metadata).compile()).rejects.toThrow(remedy);
  });
});
