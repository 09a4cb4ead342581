import { ApolloDriver, type ApolloDriverConfig } from '@nestjs/apollo';
import { Controller } from '@nestjs/common';
import { Args, GraphQLModule, Query, Resolver } from '@nestjs/graphql';
import { MessagePattern } from '@nestjs/microservices';
import type { TestingModule } from '@nestjs/testing';
import { describe, expect, it } from 'vitest';
import { DistributedLock, LockBusyError, LockRequest } from 'nestjs-rlock';
import { listen, useRedis } from './harness.js';
import { listenForMessages } from './microservice.js';

const redis = useRedis();

describe('a microservice', () => {
  @Controller()
  class Misused {
    static ran = false;

    @MessagePattern('route')
    @LockRequest('stock')
    route() {
      Misused.ran = true;
    }
  }

  const failureOf = async (module: Promise<TestingModule>, pattern: string) => {
    const send = await listenForMessages(await module);
    return send(pattern, {}).catch((error: unknown) => error);
  };

  it('does not run a handler that has @LockRequest', async () => {
    const failure = await failureOf(redis.builder({ controllers: [Misused] }).compile(), 'route');
    expect(failure).toMatchObject({ status: 'error', code: 'LOCK_USAGE' });
    expect(Misused.ran).toBe(false);
  });
});

describe('GraphQL', () => {
  @Resolver()
  class Failing {
    @Query('fail')
    fail() {
      throw new LockBusyError('stock', 0);
    }
  }

  @Resolver()
  class Stock {
    @DistributedLock('stock')
    @Query('locked')
    locked() {
      return redis.isLocked('stock');
    }

    @DistributedLock('stock:#{0}')
    @Query('item')
    async item(@Args('sku') _sku?: string) {}
  }

  const imports = (more?: Partial<ApolloDriverConfig>) => [
    GraphQLModule.forRoot<ApolloDriverConfig>({
      driver: ApolloDriver,
      typeDefs: 'type Query { fail: Boolean, locked: Boolean, item(sku: String): Boolean }',
      includeStacktraceInErrorResponses: true,
      ...more,
    }),
  ];

  async function ask(module: Promise<TestingModule>, query: string) {
    const call = await listen((await module).createNestApplication({ logger: false }));
    const response = await call('/graphql', {
      method: 'POST',
      headers: { 'content-type': 'application/json' },
      body: JSON.stringify({ query }),
    });
    const { status, headers } = response;
    return { status, retryAfter: headers.get('retry-after'), body: await response.json() };
  }

  it("answers a busy lock with a code and without the lock's name, in the stack too", async () => {
    const module = redis.builder({ imports: imports(), providers: [Failing] }).compile();
    const { status, body } = await ask(module, '{ fail }');
    const message = 'The resource is busy. Try again shortly.';
    const extensions = { code: 'LOCK_BUSY', stacktrace: expect.any(Array) };
    expect([status, body]).toMatchObject([
      200,
      { errors: [{ path: ['fail'], message, extensions }] },
    ]);
    expect(JSON.stringify(body)).not.toContain('stock');
  });

  it('still gives formatError the class and the name', async () => {
    const formatError: ApolloDriverConfig['formatError'] = (_formatted, error) => {
      const { originalError } = error as { originalError: unknown };
      return { message: originalError instanceof LockBusyError ? originalError.lockName : '' };
    };
    const metadata = { imports: imports({ formatError }), providers: [Failing] };
    const { body } = await ask(redis.builder(metadata).compile(), '{ fail }');
    expect(body).toMatchObject({ errors: [{ message: 'stock' }] });
  });

  it("answers a missing argument in a key as the client's fault", async () => {
    const module = redis.builder({ imports: imports(), providers: [Stock] }).compile();
    const { body } = await ask(module, '{ item }');
    expect(body).toMatchObject({ errors: [{ extensions: { code: 'LOCK_BAD_KEY' } }] });
    expect(JSON.stringify(body)).not.toContain('stock:');
  });

  it('locks a resolver', async () => {
    const module = redis.builder({ imports: imports(), providers: [Stock] }).compile();
    expect((await ask(module, '{ locked }')).body).toEqual({ data: { locked: true } });
  });
});
