import { once } from 'node:events';
import { createConnection, type Socket } from 'node:net';
import { HOST, type Client, type Work } from '../client.js';

/** One for each caller of the largest load, opened ahead so that no slice pays for them. */
const SOCKETS = 256;

/** The path of every route. The client and the server share a process, so `id` can stand for the work. */
export const ROUTE = ':name/:id';

const pending = new Map<string, Work>();
let requests = 0;

/** Gives a handler the work that its request stands for. */
export function workOf(id: string): Work {
  const work = pending.get(id)!;
  pending.delete(id);
  return work;
}

async function openSocket(port: number): Promise<Socket> {
  const socket = createConnection({ host: HOST, port, noDelay: true }).setEncoding('latin1');
  await once(socket, 'connect');
  return socket;
}

/**
 * Makes each call a request. It writes to bare sockets, because the time that an HTTP client took
 * would be the same for all contenders, and would hide the cost of their locks.
 */
export async function requestsTo(port: number): Promise<Client> {
  const sockets = await Promise.all(Array.from({ length: SOCKETS }, () => openSocket(port)));
  const idle = [...sockets];
  return {
    lock: (name) => async (work) => {
      const socket = idle.pop()!;
      const id = String(requests++);
      pending.set(id, work);
      socket.write(`POST /${name}/${id} HTTP/1.1\r\nHost: ${HOST}\r\nContent-Length: 0\r\n\r\n`);
      // An answer with no body arrives in one piece.
      const answer = await new Promise<string>((resolve) => socket.once('data', resolve));
      if (!answer.startsWith('HTTP/1.1 201')) throw new Error(`The route answered ${answer}`);
      if (pending.has(id)) throw new Error('The route answered without running its work');
      idle.push(socket);
    },
    hasRoute: true,
    close: () => sockets.forEach((socket) => socket.destroy()),
  };
}
