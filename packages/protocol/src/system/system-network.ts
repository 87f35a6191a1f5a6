import dns from 'node:dns/promises';
import { once } from 'node:events';
import net from 'node:net';
import type { Address } from '../net/address.ts';
import type { Link, LinkOptions, Listener, Network } from '../net/network.ts';
import { HostLookup } from './host-lookup.ts';
import { loadSendfile, type Sendfile } from './sendfile.ts';
import { adoptWithOnread, probeSocketHandle } from './socket-handle.ts';
import { SocketLink } from './socket-link.ts';

/** Room for every client of a restarted broker to reconnect at once. The kernel may cap it lower. */
const BACKLOG = 4096;

/** What accepted connections can use, of the two things that need a socket's private handle. */
interface FastPaths {
  readonly onread: boolean;
  readonly sendfile: Sendfile | undefined;
}

const NO_FAST_PATHS: FastPaths = { onread: false, sendfile: undefined };

/** One for the process, as the threads that look names up are. */
const { lookup } = new HostLookup((name, options) => dns.lookup(name, { ...options, all: true }));

let probed: Promise<FastPaths> | undefined;

/** TCP through the operating system. */
export class SystemNetwork implements Network {
  readonly #zeroCopy: boolean;
  /** Known once it has listened, so that a mere client never loads the native library. */
  #sendfile: Sendfile | undefined;

  /** With `zeroCopy` false it uses only Node's public API, as it does wherever the probe fails. */
  constructor({ zeroCopy }: { readonly zeroCopy: boolean }) {
    this.#zeroCopy = zeroCopy;
  }

  /** Whether file regions will leave by sendfile. */
  async usesSendfile(): Promise<boolean> {
    return (await this.#fastPaths()).sendfile !== undefined;
  }

  async listen(address: Address, options: LinkOptions, onLink: (link: Link) => void): Promise<Listener> {
    const fastPaths = await this.#fastPaths();
    this.#sendfile = fastPaths.sendfile;
    const server = net.createServer({ pauseOnConnect: true, allowHalfOpen: true }, (accepted) => {
      const open = (onread: net.OnReadOpts): net.Socket =>
        fastPaths.onread ? adoptWithOnread(accepted, onread) : accepted;
      onLink(new SocketLink(options, fastPaths.sendfile, open));
    });
    await once(server.listen({ ...address, backlog: BACKLOG }), 'listening');
    // A failed accept, for want of descriptors say, costs that one connection and the listener carries on.
    server.on('error', (error) => process.emitWarning(error));
    const { port } = server.address() as net.AddressInfo;
    return { address: { host: address.host, port }, close: () => server.close() };
  }

  connect(address: Address, options: LinkOptions, timeoutMs: number, signal?: AbortSignal): Promise<Link> {
    return new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      const open = (onread: net.OnReadOpts): net.Socket =>
        net.connect({ ...address, onread, lookup }).pause();
      const link = new SocketLink(options, this.#sendfile, open);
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
      link.socket.once('error', fail).once('connect', () => {
        stopWaiting();
        resolve(link);
      });
    });
  }

  async #fastPaths(): Promise<FastPaths> {
    if (!this.#zeroCopy) return NO_FAST_PATHS;
    probed ??= probeSocketHandle().then((works) =>
      works ? { onread: true, sendfile: loadSendfile() } : NO_FAST_PATHS,
    );
    return probed;
  }
}

export const systemNetwork: SystemNetwork = new SystemNetwork({ zeroCopy: true });
