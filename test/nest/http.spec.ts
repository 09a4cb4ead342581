import {
  type ArgumentsHost,
  type CanActivate,
  Catch,
  Controller,
  type ExceptionFilter,
  Get,
  type INestApplication,
  Injectable,
  Logger,
  type MiddlewareConsumer,
  Module,
  type NestMiddleware,
  NotFoundException,
  Param,
  Sse,
  type Type,
  UseFilters,
  UseGuards,
} from '@nestjs/common';
import { APP_FILTER, HttpAdapterHost } from '@nestjs/core';
import { concatWith, defer, Observable, of, tap } from 'rxjs';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { DistributedLock, LockBusyError, LockExceptionFilter, LockService } from 'nestjs-rlock';
import { useRedis } from './harness.js';
import { PLATFORMS, serverOn } from './platforms.js';

const redis = useRedis();

@Injectable()
class Locking implements CanActivate, NestMiddleware {
  @DistributedLock('secret:7')
  async canActivate() {
    return true;
  }

  @DistributedLock('secret:7')
  async use(_request: unknown, _response: unknown, next: () => void) {
    next();
  }
}

function teapotFor(...errors: Type[]) {
  @Catch(...errors)
  class Teapot implements ExceptionFilter {
    constructor(private readonly adapter: HttpAdapterHost) {}

    catch(error: LockBusyError, host: ArgumentsHost) {
      this.adapter.httpAdapter.reply(host.switchToHttp().getResponse(), error.lockName, 418);
    }
  }
  return Teapot;
}

@Controller()
class Routes {
  constructor(private readonly locks: LockService) {}

  @Get('enter/:id')
  @DistributedLock('secret:#{0}')
  async enter(@Param('id') id: string) {
    if (id === 'none') throw new NotFoundException('No such thing');
    return { id };
  }

  @Get('lose')
  @DistributedLock('secret:7')
  async lose() {
    await this.locks.getLock('secret:7').forceUnlock();
    return 'secret result';
  }

  @Get('misuse')
  @DistributedLock('secret:#{0}')
  async misuse(_id?: string) {}

  @Get('guarded')
  @UseGuards(Locking)
  guarded() {}

  @Get('filtered')
  @UseFilters(teapotFor(LockBusyError))
  filtered() {
    return this.enter('7');
  }

  @Sse('events')
  events(): Observable<unknown> {
    return of({ data: 'hello' }).pipe(concatWith(defer(() => this.enter('7'))));
  }
}

@Module({ controllers: [Routes] })
class WithMiddleware {
  configure(consumer: MiddlewareConsumer) {
    consumer.apply(Locking).forRoutes(Routes);
  }
}

const BUSY = {
  status: 409,
  retryAfter: '1',
  body: { statusCode: 409, code: 'LOCK_BUSY', message: 'The resource is busy. Try again shortly.' },
};

async function answerTo(request: Promise<Response>) {
  const response = await request;
  const body: unknown = await response.json();
  expect(JSON.stringify([body, [...response.headers]])).not.toContain('secret');
  return { status: response.status, retryAfter: response.headers.get('retry-after'), body };
}

describe.each(PLATFORMS)('on %s', (platform) => {
  const serve = serverOn(platform, redis);
  const controllers = [Routes];

  it("answers with a handler's own result or error", async () => {
    const { call } = await serve({ controllers });
    expect(await answerTo(call('/enter/7'))).toMatchObject({ status: 200, body: { id: '7' } });
    expect(await answerTo(call('/enter/none'))).toMatchObject({
      status: 404,
      body: { message: 'No such thing' },
    });
  });

  it.each([
    ['a handler', '/enter/7', { controllers }],
    ['a guard', '/guarded', { controllers }],
    ['middleware', '/enter/8', { imports: [WithMiddleware] }],
  ])('answers 409 with Retry-After when %s is busy', async (_where, path, metadata) => {
    const { call } = await serve(metadata);
    await redis.occupy('secret:7');
    expect(await answerTo(call(path))).toEqual(BUSY);
  });

  it.each([
    ['/lose', 'LOCK_LOST'],
    ['/misuse', 'LOCK_USAGE'],
  ])('answers 500 to %s, and tells only the log why', async (path, code) => {
    const { call } = await serve({ controllers });
    const logged = vi.spyOn(Logger.prototype, 'error');
    onTestFinished(() => logged.mockRestore());
    expect(await answerTo(call(path))).toEqual({
      status: 500,
      retryAfter: null,
      body: { statusCode: 500, code, message: 'Internal server error' },
    });
    expect(logged.mock.calls).toEqual([[expect.stringContaining('secret:'), expect.any(String)]]);
  });

  it('answers 503 when Redis is silent', async () => {
    const { call } = await serve({ controllers }, { locks: { commandTimeout: 50 } });
    redis.server.freeze();
    const answer = await answerTo(call('/enter/7')).finally(() => redis.server.thaw());
    expect(answer).toEqual({
      status: 503,
      retryAfter: null,
      body: { statusCode: 503, code: 'LOCK_UNAVAILABLE', message: 'Service unavailable' },
    });
  });

  it('keeps the name out of an event stream that has begun', async () => {
    // Only recent versions of Nest mask the message, so look at what Nest is handed as well.
    const handed: string[] = [];
    const record = tap({ error: ({ message }: Error) => handed.push(message) });
    const configure = (app: INestApplication) =>
      app.useGlobalInterceptors({ intercept: (_context, next) => next.handle().pipe(record) });
    const { call } = await serve({ controllers }, { configure });
    await redis.occupy('secret:7');
    const text = await (await call('/events')).text();
    expect(handed).toEqual([BUSY.body.message]);
    expect(text).toMatch(/data: hello.*event: error/s);
    expect(text).not.toContain('secret');
  });

  describe("the app's own filter wins", () => {
    const Teapot = teapotFor();
    const globally = (app: INestApplication) =>
      app.useGlobalFilters(new Teapot(app.get(HttpAdapterHost)));

    it.each([
      ['on the route', '/filtered', [], undefined],
      ['as APP_FILTER', '/enter/7', [{ provide: APP_FILTER, useClass: Teapot }], undefined],
      ['from useGlobalFilters', '/enter/7', [], globally],
    ])('%s', async (_how, path, providers, configure) => {
      const { call } = await serve({ controllers, providers }, { configure });
      await redis.occupy('secret:7');
      const response = await call(path);
      expect([response.status, await response.text()]).toEqual([418, 'secret:7']);
    });

    it('unless LockExceptionFilter is listed after it', async () => {
      const providers = [
        { provide: APP_FILTER, useClass: Teapot },
        { provide: APP_FILTER, useExisting: LockExceptionFilter },
      ];
      const { call } = await serve({ controllers, providers });
      await redis.occupy('secret:7');
      expect(await answerTo(call('/enter/7'))).toEqual(BUSY);
      expect((await call('/enter/none')).status).toBe(418);
    });
  });
});
