import type { AddressInfo } from 'node:net';
import type { INestApplication, ModuleMetadata } from '@nestjs/common';
import { ScheduleModule } from '@nestjs/schedule';
import { Test } from '@nestjs/testing';
import { LockModule, type LockModuleOptions, LockService } from 'nestjs-rlock';
import { onTestFinished, vi } from 'vitest';
import { type RedisServer, startRedis } from '../../support/redis-server.js';
import { withOwnAddresses } from './addresses.js';
import { loadModule } from './load.js';
import { allowOnlyOwnPorts, LOOPBACK } from './own-ports.js';

/** The hosts by which the examples mean the app's one Redis. */
const MAIN_HOSTS = [LOOPBACK, 'localhost', 'main.internal'];

/** One run of one example. All that it opens is closed when the test ends. */
export class ExampleRun {
  /** The name of each lock, permit, job and election that an app has been granted, in order. */
  readonly granted: string[] = [];
  /** The addresses that it tried to reach, and that are not the test's own. */
  readonly refused: string[] = [];
  private readonly ports = new Set<number>();
  private readonly hosts = new Map<string, number>();

  constructor(
    private readonly code: string,
    readonly redis: RedisServer,
  ) {
    for (const host of MAIN_HOSTS) this.serve(host, redis);
  }

  /** Once the example has loaded, this process can connect only to the servers given here. */
  allow(...servers: readonly { port: number }[]): void {
    for (const { port } of servers) this.ports.add(port);
  }

  /** Puts a server of the test in the place of a host that the example names. */
  serve(host: string, server: { port: number }): void {
    this.allow(server);
    this.hosts.set(host, server.port);
  }

  /** Loads the example. `declared` has what it declares and does not define. */
  async load(declared: Record<string, unknown> = {}): Promise<Record<string, any>> {
    for (const [name, value] of Object.entries(declared)) vi.stubGlobal(name, value);
    onTestFinished(() => void vi.unstubAllGlobals());
    const code = await withOwnAddresses(this.code, async (host) => {
      if (!this.hosts.has(host)) this.serve(host, await startRedis());
      return this.hosts.get(host)!;
    });
    allowOnlyOwnPorts(this.ports, (address) => this.refused.push(address));
    return loadModule(code);
  }

  /** Starts an app that has its own `LockModule.forRoot`. */
  async boot(metadata: ModuleMetadata): Promise<INestApplication> {
    const module = await Test.createTestingModule(metadata).compile();
    const app = module.createNestApplication({ logger: ['error'] });
    onTestFinished(() => app.close());
    this.watch(app.get(LockService));
    return app.init();
  }

  /** Starts an app around a part of one, with the root modules that the manual asks for. */
  bootAround({ imports = [], ...metadata }: ModuleMetadata, options?: Partial<LockModuleOptions>) {
    const roots = [
      LockModule.forRoot({ redis: this.redis.url, ...options }),
      ScheduleModule.forRoot(),
    ];
    return this.boot({ imports: [...roots, ...imports], ...metadata });
  }

  async service(options?: Partial<LockModuleOptions>): Promise<LockService> {
    return (await this.bootAround({}, options)).get(LockService);
  }

  /** Serves an app over HTTP, and gives its URL. */
  async listen(app: INestApplication): Promise<string> {
    await app.listen(0, LOOPBACK);
    this.allow(app.getHttpServer().address() as AddressInfo);
    return app.getUrl();
  }

  watch(locks: LockService): void {
    locks.events.subscribe(({ type, name }) => type === 'acquired' && this.granted.push(name));
  }
}

/** Loads an example, uses it as its page describes, and checks the result. */
export type Use = (run: ExampleRun) => Promise<void>;
