/** What the plain and the TLS network have in common. */
import dns from 'node:dns/promises';
import { once } from 'node:events';
import net from 'node:net';
import type { Address } from '../net/address.ts';
import type { Link, Listener } from '../net/network.ts';
import { HostLookup } from './host-lookup.ts';
import type { SocketLink } from './socket-link.ts';

/** Room for every client of a restarted broker to reconnect at once. The kernel may cap it lower. */
const BACKLOG = 4096;

/** Shared by the whole process, because the threads that look names up are too. */
export const { lookup } = new HostLookup((name, options) => dns.lookup(name, { ...options, all: true }));

/**
 * Sockets reach `onSocket` paused, with nothing read from them. `localhost` stands for both loopback addresses, because
 * where the name has both, librdkafka picks one by chance and kcat gives up if that one refuses.
 */
export async function listenForSockets(
  address: Address,
  onSocket: (socket: net.Socket) => void,
): Promise<Listener> {
  if (address.host !== 'localhost') return listenOn(address, onSocket);
  const ipv4 = await listenOn({ host: '127.0.0.1', port: address.port }, onSocket);
  const { port } = ipv4.address;
  const ipv6 = await listenOn({ host: '::1', port }, onSocket).catch((error: unknown) => {
    // Any other error means that the machine has no IPv6. A port that was picked as free is not worth failing for.
    if ((error as NodeJS.ErrnoException).code !== 'EADDRINUSE' || address.port === 0) return undefined;
    ipv4.close();
    throw error;
  });
  const close = (): void => {
    ipv4.close();
    ipv6?.close();
  };
  return { address: { host: address.host, port }, close };
}

async function listenOn(address: Address, onSocket: (socket: net.Socket) => void): Promise<Listener> {
  const server = net.createServer({ pauseOnConnect: true, allowHalfOpen: true }, onSocket);
  await once(server.listen({ ...address, backlog: BACKLOG }), 'listening');
  // A failed accept, for want of descriptors say, costs that one connection and the listener carries on.
  server.on('error', (error) => process.emitWarning(error));
  const { port } = server.address() as net.AddressInfo;
  return { address: { host: address.host, port }, close: () => server.close() };
}

/** Resolves once the link's socket emits `readyEvent`. Otherwise the link is closed. */
export function whenConnected(
  link: SocketLink,
  readyEvent: 'connect' | 'secureConnect',
  timeoutMs: number,
  signal: AbortSignal | undefined,
): Promise<Link> {
  return new Promise((resolve, reject) => {
    const stopWaiting = (): void => {
      clearTimeout(timer);
      signal?.removeEventListener('abort', abort);
    };
    const abort = (): void => fail(new Error('the attempt was given up', { cause: signal?.reason }));
    const fail = (error: Error): void => {
      stopWaiting();
      link.close(error);
      reject(error);
    };
    const timer = setTimeout(() => {
      fail(Object.assign(new Error(`no answer within ${timeoutMs} ms`), { code: 'ETIMEDOUT' }));
    }, timeoutMs);
    signal?.addEventListener('abort', abort);
    link.socket.once('error', fail).once(readyEvent, () => {
      stopWaiting();
      resolve(link);
    });
  });
}
