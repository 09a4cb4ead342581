import { All, BadGatewayException, Controller, Req, Res } from '@nestjs/common';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { Shop } from '../launch/shop.js';

/** Stands in for a load balancer: each request goes to the next replica that is up. */
@Controller()
export class FrontDoorController {
  private turn = 0;

  constructor(private readonly shop: Shop) {}

  @All(['vouchers', 'vouchers/*', 'orders/*', 'docs', 'docs/*', 'docs-json'])
  async forward(@Req() request: FastifyRequest, @Res() reply: FastifyReply): Promise<void> {
    const up = this.shop.replicas.filter(({ state }) => state === 'up');
    const answer = await up[this.turn++ % up.length]
      ?.request(request.method, request.url, request.body)
      .catch(() => undefined);
    if (!answer) throw new BadGatewayException('No replica answered. Try again.');
    await reply.status(answer.statusCode).headers(answer.headers).send(answer.body);
  }
}
