import { Socket } from 'node:net';
import { onTestFinished, vi } from 'vitest';

export const LOOPBACK = '127.0.0.1';

/**
 * Until the test ends, this process can connect only to the loopback ports in `allowed`. Any other
 * connection fails before its name is looked up, and `onRefused` gets its address.
 */
export function allowOnlyOwnPorts(
  allowed: ReadonlySet<number>,
  onRefused: (address: string) => void,
): void {
  // oxlint-disable-next-line typescript/unbound-method -- it is applied to each socket below.
  const { connect } = Socket.prototype;
  const spy = vi.spyOn(Socket.prototype, 'connect');
  spy.mockImplementation(function (this: Socket, ...args: any[]) {
    // `net.connect` passes its arguments on as one array.
    const [first, second] = args.flat();
    const { host, port, path } =
      typeof first === 'object' ? first : { port: first, host: second, path: undefined };
    if (!path && host === LOOPBACK && allowed.has(Number(port))) {
      return Reflect.apply(connect, this, args);
    }
    const address = path ?? `${host}:${port}`;
    onRefused(address);
    process.nextTick(() => this.destroy(new Error(`${address} is not a server of this test.`)));
    return this;
  });
  onTestFinished(() => spy.mockRestore());
}
