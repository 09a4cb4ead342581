import { ForbiddenException, type CanActivate, type ExecutionContext } from '@nestjs/common';
import type { FastifyRequest } from 'fastify';

/** Listening on loopback is not enough: another site can point its own name at 127.0.0.1. */
export class LoopbackGuard implements CanActivate {
  canActivate(context: ExecutionContext): boolean {
    const { hostname } = context.switchToHttp().getRequest<FastifyRequest>();
    if (hostname === '127.0.0.1' || hostname === 'localhost') return true;
    throw new ForbiddenException('Open the shop as 127.0.0.1 or localhost.');
  }
}
