import { once } from 'node:events';
import type { AddressInfo, Server } from 'node:net';
import {
  type ArgumentsHost,
  Catch,
  Controller,
  type ExceptionFilter,
  Get,
  type INestMicroservice,
  Logger,
  type ModuleMetadata,
  UseFilters,
} from '@nestjs/common';
import { APP_FILTER } from '@nestjs/core';
import {
  ClientProxyFactory,
  EventPattern,
  MessagePattern,
  Payload,
  Transport,
} from '@nestjs/microservices';
import { ExpressAdapter } from '@nestjs/platform-express';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { WsAdapter } from '@nestjs/platform-ws';
import { Test } from '@nestjs/testing';
import { MessageBody, SubscribeMessage, WebSocketGateway } from '@nestjs/websockets';
import { firstValueFrom, throwError } from 'rxjs';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { WebSocket } from 'ws';
import { DistributedLock, LockBusyError, LockUnavailableError } from 'nestjs-rlock';
import { until } from '../support/until.js';
import { listen, useRedis } from './harness.js';

const redis = useRedis();
const host = '127.0.0.1';

const answer = (statusCode: number, code: string, message: string) => ({
  status: 'error',
  statusCode,
  code,
  message,
});
const BUSY = answer(409, 'LOCK_BUSY', 'The resource is busy. Try again shortly.');
const BAD_KEY = answer(400, 'LOCK_BAD_KEY', 'A required value is missing or invalid.');
const UNAVAILABLE = answer(503, 'LOCK_UNAVAILABLE', 'Service unavailable');

function spyOnLog(level: 'warn' | 'error') {
  const spy = vi.spyOn(Logger.prototype, level);
  onTestFinished(() => spy.mockRestore());
  return spy;
}

describe('a microservice', () => {
  @Controller()
  class Stock {
    @MessagePattern('reserve')
    @DistributedLock('sku:#{0.sku}')
    async reserve(@Payload() _item: { sku: string }) {
      return 'reserved';
    }

    @EventPattern('sold')
    @DistributedLock('sku:#{0.sku}')
    async sold(_item: { sku: string }) {}

    @MessagePattern('fail')
    fail() {
      throw new LockUnavailableError('Redis is down');
    }
  }

  @Catch(LockBusyError)
  class OwnFilter implements ExceptionFilter {
    catch(error: LockBusyError) {
      return throwError(() => ({ own: error.lockName }));
    }
  }
  const withAppFilter = { providers: [{ provide: APP_FILTER, useClass: OwnFilter }] };

  type SetUp = 'alone' | { inheritAppConfig?: boolean; deferInitialization?: boolean };

  async function start(
    setUp: SetUp,
    metadata: ModuleMetadata = {},
    configure?: (service: INestMicroservice) => void,
  ) {
    const module = await redis.builder({ controllers: [Stock], ...metadata }).compile();
    const options = { transport: Transport.TCP, options: { host, port: 0 } } as const;
    let service: INestMicroservice;
    if (setUp === 'alone') {
      service = module.createNestMicroservice({ ...options, logger: false });
      onTestFinished(() => service.close());
    } else {
      const app = module.createNestApplication({ logger: false });
      service = app.connectMicroservice(options, setUp);
      onTestFinished(() => app.close());
      await app.init();
    }
    configure?.(service);
    await service.listen();
    const { port } = service.unwrap<Server>().address() as AddressInfo;
    const client = ClientProxyFactory.create({ transport: Transport.TCP, options: { host, port } });
    onTestFinished(() => client.close());
    await redis.occupy('sku:tea');
    const send = (pattern: string, data: unknown) =>
      firstValueFrom(client.send<unknown>(pattern, data)).catch((error: unknown) => error);
    return { client, send };
  }

  describe.each<SetUp>(['alone', {}, { inheritAppConfig: true }])('set up as %j', (setUp) => {
    it('answers as over HTTP, and logs an error only for its own fault', async () => {
      const { send } = await start(setUp);
      const errors = spyOnLog('error');
      expect(await send('reserve', { sku: 'rum' })).toBe('reserved');
      expect(await send('reserve', { sku: 'tea' })).toEqual(BUSY);
      expect(await send('reserve', {})).toEqual(BAD_KEY);
      expect(await send('fail', {})).toEqual(UNAVAILABLE);
      expect(errors.mock.calls).toEqual([['Redis is down', expect.any(String)]]);
    });

    it.each([
      [{ sku: 'tea' }, 'Lock "sku:tea" is busy'],
      [{}, 'Stock.sold: the client sent no usable value'],
    ])('logs the event %j, which it could not handle', async (data, reason) => {
      const { client } = await start(setUp);
      const warnings = spyOnLog('warn');
      client.emit('sold', data);
      await until(() => warnings.mock.calls.length > 0);
      expect(warnings.mock.calls).toEqual([[expect.stringContaining(`not handled: ${reason}`)]]);
    });
  });

  it.each<[SetUp, ModuleMetadata, ((service: INestMicroservice) => void)?]>([
    ['alone', withAppFilter, undefined],
    [{ inheritAppConfig: true }, withAppFilter, undefined],
    [{ deferInitialization: true }, {}, (service) => service.useGlobalFilters(new OwnFilter())],
  ])("lets the app's global filter win, set up as %j", async (setUp, metadata, configure) => {
    const { send } = await start(setUp, metadata, configure);
    expect(await send('reserve', { sku: 'tea' })).toEqual({ own: 'sku:tea' });
    expect(await send('fail', {})).toEqual(UNAVAILABLE);
  });

  it("answers in a hybrid app, whose HTTP side's filter does not apply", async () => {
    const { send } = await start({}, withAppFilter);
    expect(await send('reserve', { sku: 'tea' })).toEqual(BUSY);
  });

  it.each([ExpressAdapter, FastifyAdapter])(
    'leaves a lock error a 500 in an HTTP app with no LockModule, in the same process',
    async (Adapter) => {
      @Controller()
      class Routes {
        @Get()
        fail() {
          throw new LockBusyError('secret', 0);
        }
      }
      await start('alone');
      const module = await Test.createTestingModule({ controllers: [Routes] }).compile();
      const call = await listen(module.createNestApplication(new Adapter(), { logger: false }));
      const response = await call('/');
      expect(await response.json()).toMatchObject({
        statusCode: 500,
        message: 'Internal server error',
      });
    },
  );
});

describe('a gateway', () => {
  @WebSocketGateway()
  class Stock {
    @SubscribeMessage('reserve')
    @DistributedLock('sku:#{0.sku}')
    async reserve(@MessageBody() _item: { sku: string }) {
      return { event: 'reserved', data: true };
    }

    @DistributedLock('sku:#{1.sku}')
    @SubscribeMessage('count')
    async count(_socket: WebSocket, _item: { sku: string }) {}

    @SubscribeMessage('fail')
    fail() {
      throw new LockUnavailableError('Redis is down');
    }
  }

  async function start(gateway: typeof Stock) {
    const module = await redis.builder({ providers: [gateway] }).compile();
    const app = module.createNestApplication({ logger: false });
    await listen(app.useWebSocketAdapter(new WsAdapter(app)));
    const socket = new WebSocket((await app.getUrl()).replace('http', 'ws'));
    onTestFinished(() => socket.terminate());
    await once(socket, 'open');
    await redis.occupy('sku:tea');
    return async (event: string, data: unknown): Promise<unknown> => {
      socket.send(JSON.stringify({ event, data }));
      return JSON.parse(String(await once(socket, 'message').then(([message]) => message)));
    };
  }
  const exception = (pattern: string, data: object) => ({
    event: 'exception',
    data: { ...data, cause: { pattern } },
  });

  it('answers as over HTTP, and logs an error only for its own fault', async () => {
    const send = await start(Stock);
    const errors = spyOnLog('error');
    expect(await send('reserve', { sku: 'rum' })).toEqual({ event: 'reserved', data: true });
    for (const pattern of ['reserve', 'count']) {
      expect(await send(pattern, { sku: 'tea' })).toEqual(exception(pattern, BUSY));
      expect(await send(pattern, {})).toEqual(exception(pattern, BAD_KEY));
    }
    expect(await send('fail', {})).toEqual(exception('fail', UNAVAILABLE));
    expect(errors.mock.calls).toEqual([['Redis is down', expect.any(String)]]);
  });

  it('lets its own filter win', async () => {
    @Catch(LockBusyError)
    class OwnFilter implements ExceptionFilter {
      catch(error: LockBusyError, context: ArgumentsHost) {
        context.switchToWs().getClient<WebSocket>().send(JSON.stringify(error.lockName));
      }
    }
    @UseFilters(OwnFilter)
    class Filtered extends Stock {}

    const send = await start(Filtered);
    expect(await send('reserve', { sku: 'tea' })).toBe('sku:tea');
    expect(await send('fail', {})).toEqual(exception('fail', UNAVAILABLE));
  });
});
