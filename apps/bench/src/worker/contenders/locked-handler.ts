import { Controller, Param, Post } from '@nestjs/common';
import { DistributedLock } from 'nestjs-rlock';
import { PATIENCE_MS, type Connect } from '../client.js';
import { requestsTo, ROUTE, workOf } from '../http/requests.js';
import { serve } from '../http/server.js';
import { lockModule, ReturnsPromise } from '../nest-app.js';

@Controller()
class Routes {
  @Post(ROUTE)
  @DistributedLock({ key: 'route:#{0}', waitTime: PATIENCE_MS })
  @ReturnsPromise
  async run(@Param('name') _name: string, @Param('id') id: string): Promise<void> {
    await workOf(id)();
  }
}

export const connect: Connect = async ({ address }) =>
  requestsTo(await serve({ imports: [await lockModule(address)], controllers: [Routes] }));
