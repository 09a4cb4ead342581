import 'reflect-metadata';
import { Controller, Param, Post } from '@nestjs/common';
import type { Client } from '../client.js';
import { requestsTo, ROUTE, workOf } from './requests.js';
import { serve } from './server.js';

let current: Client;

@Controller()
class Routes {
  @Post(ROUTE)
  async run(@Param('name') name: string, @Param('id') id: string): Promise<void> {
    await current.lock(name)(workOf(id));
  }
}

// One server for all clients, because a peer connects anew after each slice on a hot key.
const port = await serve({ controllers: [Routes] });

/** Puts a route with no decorator in front of `client`. Its handler takes the lock. */
export async function behindRoute(client: Client): Promise<Client> {
  current = client;
  const requests = await requestsTo(port);
  return {
    ...requests,
    stranding: client.stranding,
    async close() {
      await client.close();
      await requests.close();
    },
  };
}
