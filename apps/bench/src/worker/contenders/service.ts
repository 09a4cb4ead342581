import * as today from 'nestjs-rlock';
import type { Client, Settings } from '../client.js';
import { lockModule, startApp } from '../nest-app.js';
import { callsOn } from '../rlock-calls.js';

export async function connect({ address, ...kind }: Settings, library = today): Promise<Client> {
  const app = await startApp({ imports: [await lockModule(address, library.LockModule)] });
  return { ...callsOn(app.get(library.LockService), kind), close: () => app.close() };
}
