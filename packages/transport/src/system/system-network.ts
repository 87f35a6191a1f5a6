import net from 'node:net';
import type { Address } from '../net/address.ts';
import type { Link, LinkOptions, Listener, Network } from '../net/network.ts';
import { loadSendfile, type Sendfile } from './sendfile.ts';
import { adoptWithOnread, probeSocketHandle } from './socket-handle.ts';
import { SocketLink } from './socket-link.ts';
import { listenForSockets, lookup, whenConnected } from './tcp.ts';

/** The two optimisations that need a socket's private handle, as far as they work here. */
interface FastPaths {
  readonly onread: boolean;
  readonly sendfile: Sendfile | undefined;
}

const NO_FAST_PATHS: FastPaths = { onread: false, sendfile: undefined };

let probed: Promise<FastPaths> | undefined;

/** TCP through the operating system. */
export class SystemNetwork implements Network {
  readonly #zeroCopy: boolean;
  /** Set by `listen`, so that a process that is only a client never loads the native library. */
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
    return listenForSockets(address, (accepted) => {
      const open = (onread: net.OnReadOpts): net.Socket =>
        fastPaths.onread ? adoptWithOnread(accepted, onread) : accepted;
      onLink(new SocketLink(options, fastPaths.sendfile, open));
    });
  }

  async connect(
    address: Address,
    options: LinkOptions,
    timeoutMs: number,
    signal?: AbortSignal,
  ): Promise<Link> {
    signal?.throwIfAborted();
    const open = (onread: net.OnReadOpts): net.Socket => net.connect({ ...address, onread, lookup }).pause();
    return whenConnected(new SocketLink(options, this.#sendfile, open), 'connect', timeoutMs, signal);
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
