import type { Address, Link, LinkOptions, Listener, Network } from '@highwater/transport';

const ISOLATED = 'the broker is isolated';

/**
 * One broker's network, which a test can cut off. It outlives the broker, and keeps its one port bound
 * meanwhile: once released, a free port could go to another cluster, which this one's clients would then reach.
 */
export class IsolatableNetwork implements Network {
  readonly #network: Network;
  readonly #links = new Set<Link>();
  #bound: Promise<Listener> | undefined;
  #options: LinkOptions | undefined;
  #onLink: ((link: Link) => void) | undefined;
  #isConnected = true;

  constructor(network: Network) {
    this.#network = network;
  }

  get isConnected(): boolean {
    return this.#isConnected;
  }

  reconnect(): void {
    this.#isConnected = true;
  }

  isolate(): void {
    this.#isConnected = false;
    for (const link of this.#links) link.close(new Error(ISOLATED));
  }

  async listen(address: Address, options: LinkOptions, onLink: (link: Link) => void): Promise<Listener> {
    // The port's links take these options, and each start of the broker brings its own counters.
    this.#options = Object.assign(this.#options ?? {}, options);
    this.#onLink = onLink;
    const bound = await (this.#bound ??= this.#network.listen(address, this.#options, (link) => {
      if (this.#isConnected && this.#onLink !== undefined) this.#onLink(this.#track(link));
      else link.close();
    }));
    return { address: bound.address, close: () => (this.#onLink = undefined) };
  }

  async connect(
    address: Address,
    options: LinkOptions,
    timeoutMs: number,
    signal?: AbortSignal,
  ): Promise<Link> {
    const link = this.#isConnected
      ? await this.#network.connect(address, options, timeoutMs, signal)
      : undefined;
    if (link !== undefined && this.#isConnected) return this.#track(link);
    link?.close();
    throw Object.assign(new Error(ISOLATED), { code: 'ENETUNREACH' });
  }

  #track(link: Link): Link {
    this.#links.add(link);
    return {
      remoteAddress: link.remoteAddress,
      start: (events) =>
        link.start({
          account: events.account,
          onFrame: (frame, loan) => events.onFrame(frame, loan),
          onClose: (error) => {
            this.#links.delete(link);
            events.onClose(error);
          },
        }),
      send: (parts, onSent) => link.send(parts, onSent),
      limitFrames: (maxFrameBytes) => link.limitFrames(maxFrameBytes),
      pause: () => link.pause(),
      resume: () => link.resume(),
      close: (error) => link.close(error),
    };
  }
}
