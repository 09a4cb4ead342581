import {
  BadRequestException,
  Body,
  Controller,
  createParamDecorator,
  Headers,
  Injectable,
  Logger,
  Param,
  Post,
  Query,
  Req,
} from '@nestjs/common';
import { DateTime } from 'luxon';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { DistributedLock, lockKey, type LockedRequest, LockRequest } from 'nestjs-rlock';
import { useRedis } from './harness.js';
import { PLATFORMS, serverOn } from './platforms.js';

const redis = useRedis();

const CurrentUser = createParamDecorator(() => undefined);
const toLuxon = { transform: (text: string) => DateTime.fromISO(text) };
const TOO_LONG = 'hunter2'.repeat(600);

@Injectable()
class Orders {
  @DistributedLock('secret:#{0}')
  async place(_id: string) {}
}

@Controller('client')
class ClientsFault {
  @Post('request/header')
  @LockRequest('secret:#{0.headers.x-id}')
  requestHeader() {}

  @Post('request/function')
  @LockRequest(({ headers }) => lockKey('secret', (headers['x-id'] as string).toLowerCase()))
  requestFunction() {}

  @Post('request/query')
  @LockRequest('secret:#{0.query.id}')
  requestQuery() {}

  @Post('request/body')
  @LockRequest<{ body: { id: string } }>(({ body }) => ['secret', body.id])
  requestBody() {}

  @Post('header')
  @DistributedLock('secret:#{0}')
  async header(@Headers('X-Id') _id: string) {}

  @DistributedLock('secret:#{0.id}')
  @Post('query')
  async query(@Query() _query: { id: string }) {}

  @Post('body')
  @DistributedLock('secret:#{0.id}')
  async body(@Body() _body: { id: string }) {}

  @Post('list')
  @DistributedLock({ keys: ({ ids }) => ids.map((id) => ['secret', id]) })
  async list(@Body() _body: { ids: string[] }) {}

  @Post('names')
  @DistributedLock({ keys: (ids) => ids })
  async names(@Body('ids') _ids: string[]) {}

  @Post('req')
  @DistributedLock('secret:#{0.headers.x-id}')
  async req(@Req() _request: LockedRequest) {}

  @Post(['param', 'param/:id'])
  @DistributedLock('secret:#{0}')
  async param(@Param('id') _id?: string) {}
}

@Controller('server')
class ServersFault {
  constructor(private readonly orders: Orders) {}

  @Post('service')
  service(@Headers('x-none') id: string) {
    return this.orders.place(id);
  }

  @Post('no-guard')
  @LockRequest('secret:#{0.headers.x-id}:#{0.user.id}')
  noGuard() {}

  @Post('no-guard-function')
  @LockRequest<{ user: { id: string } }>(({ user }) => ['secret', user.id])
  noGuardFunction() {}

  @Post('own-decorator')
  @DistributedLock('secret:#{0}:#{1}')
  async ownDecorator(@Headers('x-id') _id: string, @CurrentUser() _user: string) {}

  @Post('misspelt/:id')
  @LockRequest('secret:#{0.params.idd}')
  misspelt() {}

  @Post('misspelt-argument/:id')
  @DistributedLock('secret:#{0}')
  async misspeltArgument(@Param('idd') _id: string) {}

  @Post('capitals')
  @LockRequest('secret:#{0.headers.X-Id}')
  capitals() {}

  @Post('whole-body')
  @DistributedLock('secret:#{0}')
  async wholeBody(@Body() _body: { id: string }) {}

  @Post('luxon')
  @DistributedLock('secret:#{0}')
  async luxon(@Query('day', toLuxon) _day: object) {}

  @Post('reserved')
  @DistributedLock('rlock:job:#{0}')
  async reserved(@Headers('x-id') _id: string) {}

  @Post('parts')
  @DistributedLock({ keys: (id) => ['secret', id] })
  async parts(@Headers('x-id') _id: string) {}

  @Post('own-error')
  @LockRequest(({ query }) => {
    if (!query.id) throw new BadRequestException('Give an id');
    return ['secret', query.id];
  })
  ownError() {}
}

interface Input {
  readonly header?: string;
  readonly body?: unknown;
}

describe.each(PLATFORMS)('a key that cannot be made, on %s', (platform) => {
  async function start() {
    const metadata = { controllers: [ClientsFault, ServersFault], providers: [Orders] };
    const { call } = await serverOn(platform, redis)(metadata);
    const errors = vi.spyOn(Logger.prototype, 'error');
    const debug = vi.spyOn(Logger.prototype, 'debug');
    onTestFinished(() => void vi.restoreAllMocks());
    const post = async (path: string, { header, body }: Input = {}) => {
      const headers = {
        ...(header !== undefined && { 'x-id': header }),
        ...(body !== undefined && { 'content-type': 'application/json' }),
      };
      const response = await call(path, { method: 'POST', headers, body: JSON.stringify(body) });
      return { status: response.status, text: await response.text() };
    };
    return { post, errors, debug };
  }
  const GOOD = { header: '7', body: { id: '7', ids: ['7', '8'] } };
  const badHeaders = [{}, { header: '' }, { header: TOO_LONG }];
  const badBodies = (field: string, ...values: unknown[]) => [
    {},
    ...[undefined, null, '', { is: 'hunter2' }, ...values].map((it) => ({ body: { [field]: it } })),
  ];
  const badQueries = ['', '?id=', '?id=hunter2&id=b', `?id=${TOO_LONG}`];

  it.each<[string, (Input | string)[]]>([
    ['request/header', badHeaders],
    ['request/function', badHeaders],
    ['header', badHeaders],
    ['req', badHeaders],
    ['request/query', badQueries],
    ['query', badQueries],
    ['request/body', badBodies('id', TOO_LONG, ['a'])],
    ['body', badBodies('id', TOO_LONG, ['a'])],
    ['list', badBodies('ids', [], ['a', null], [TOO_LONG])],
    ['names', badBodies('ids', [], ['a', ''], ['rlock:job:hunter2'], ['${hunter2}'])],
    ['names', [{ body: { ids: Array.from({ length: 10_001 }, (_, at) => `${at}`) } }]],
  ])('is 400 at %s, with one debug line that has no value in it', async (route, inputs) => {
    const { post, errors, debug } = await start();
    const path = `/client/${route}`;
    expect((await post(`${path}?id=7`, GOOD)).status).toBe(201);
    for (const input of inputs) {
      const answer = await (typeof input === 'string' ? post(path + input) : post(path, input));
      expect([input, answer.status, JSON.parse(answer.text)]).toEqual([
        input,
        400,
        {
          statusCode: 400,
          code: 'LOCK_BAD_KEY',
          message: 'A required value is missing or invalid.',
        },
      ]);
    }
    expect(errors).not.toHaveBeenCalled();
    const line = [expect.stringMatching(/^ClientsFault\.\w+: the client sent no usable value/)];
    expect(debug.mock.calls).toEqual(inputs.map(() => line));
    expect(JSON.stringify(debug.mock.calls)).not.toContain('hunter2');
  });

  it('is 400 for a route parameter that the path lets the client leave out', async () => {
    const { post, debug } = await start();
    expect((await post('/client/param/7')).status).toBe(201);
    expect((await post('/client/param')).status).toBe(400);
    expect(debug.mock.calls).toEqual([
      [expect.stringMatching(/#\{0\} in the key .* is undefined/)],
    ]);
  });

  it.each([
    'service',
    'no-guard',
    'no-guard-function',
    'own-decorator',
    'misspelt/7',
    'misspelt-argument/7',
    'capitals',
    'whole-body',
    'luxon?day=2026-01-01',
    'reserved',
    'parts',
  ])('is a logged 500 at %s, which no client could put right', async (route) => {
    const { post, errors } = await start();
    expect((await post(`/server/${route}`, GOOD)).status).toBe(500);
    expect(errors).toHaveBeenCalledOnce();
  });

  it("leaves a key function's own error alone", async () => {
    const { post } = await start();
    expect((await post('/server/own-error')).text).toContain('Give an id');
  });
});
