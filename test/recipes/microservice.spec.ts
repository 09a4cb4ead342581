import { Controller } from '@nestjs/common';
import { MessagePattern, Payload } from '@nestjs/microservices';
import { expect, it } from 'vitest';
import { DistributedLock } from 'nestjs-rlock';
import { useRedis } from '../nest/harness.js';
import { listenForMessages } from '../nest/microservice.js';

const redis = useRedis();

@Controller()
class Stock {
  @MessagePattern('stock.reserve')
  @DistributedLock({ key: 'sku:#{0.sku}', waitTime: 20_000 })
  async reserve(@Payload() { sku }: { sku: string }) {
    const left = Number(await redis.server.admin.get(`left:${sku}`));
    if (left > 0) await redis.server.admin.set(`left:${sku}`, left - 1);
    return left > 0;
  }

  @DistributedLock('sku:#{0.sku}')
  @MessagePattern('stock.count')
  async count(@Payload() _item: { sku: string }) {}
}

const startReplica = async () =>
  listenForMessages(await redis.builder({ controllers: [Stock] }).compile());

it('reserves no more than the stock, across replicas', async () => {
  const replicas = await Promise.all([startReplica(), startReplica()]);
  await redis.server.admin.set('left:tea', 5);
  const answers = await Promise.all(
    Array.from({ length: 20 }, (_, at) => replicas[at % 2]!('stock.reserve', { sku: 'tea' })),
  );
  expect(answers.filter(Boolean)).toHaveLength(5);
});

it("tells the sender the error's code", async () => {
  const send = await startReplica();
  await redis.occupy('sku:tea');
  await expect(send('stock.count', { sku: 'tea' })).rejects.toEqual({
    status: 'error',
    statusCode: 409,
    code: 'LOCK_BUSY',
    message: 'The resource is busy. Try again shortly.',
  });
  await expect(send('stock.count', {})).rejects.toMatchObject({ code: 'LOCK_BAD_KEY' });
});
