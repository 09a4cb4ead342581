// One contender in a process of its own. A request is a line of JSON, and so is its reply. A task
// that fails ends the process, and the coordinator reports that.
import { createInterface } from 'node:readline';
import { Redis } from 'ioredis';
import type { Connect } from './client.js';
import { countCommands } from './connections.js';
import { Tasks } from './tasks.js';

countCommands(Redis);
const { connect }: { connect: Connect } = await import(`./contenders/${process.argv[2]}.js`);
const tasks = new Tasks(async (settings) => {
  const client = await connect(settings);
  if (settings.type !== 'route' || client.hasRoute) return client;
  // Imported late, so that only this row's processes load an HTTP server.
  const { behindRoute } = await import('./http/plain-route.js');
  return behindRoute(client);
});

const requests = createInterface(process.stdin).on('close', () => process.exit());
for await (const line of requests) {
  const { task, input }: { task: keyof Tasks; input: never } = JSON.parse(line);
  console.log(JSON.stringify({ result: await tasks[task](input) }));
}
