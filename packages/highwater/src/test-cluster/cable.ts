import type { Address, Link, LinkOptions, Listener, Network } from '@highwater/transport';

const UNPLUGGED = 'the broker is isolated';

/**
 * One broker's way to the network, which a test can unplug. It outlives the broker, and keeps its one port bound
 * meanwhile: once released, a free port could go to another cluster, which this one's clients would then reach.
 */
export class Cable implements Network {
  readonly #network: Network;
  readonly #links = new Set<Link>();
  #bound: Promise<Listener> | undefined;
  #options: LinkOptions | undefined;
  #onLink: ((link: Link) => void) | undefined;
  #isPlugged = true;

  constructor(network: Network) {
    this.#network = network;
  }

  get isPlugged(): boolean {
    return this.#isPlugged;
  }

  plug(): void {
    this.#isPlugged = true;
  }

  unplug(): void {
    this.#isPlugged = false;
    for (const link of this.#links) link.close(new Error(UNPLUGGED));
  }

  async listen(address: Address, options: LinkOptions, onLink: (link: Link) => void): Promise<Listener> {
    // The port's links take these options, and each start of the broker brings its own counters.
    this.#options = Object.assign(this.#options ?? {}, options);
    this.#onLink = onLink;
    const bound = await (this.#bound ??= this.#network.listen(address, this.#options, (link) => {
      if (this.#isPlugged && this.#onLink !== undefined) this.#onLink(this.#track(link));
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
    const link = this.#isPlugged
      ? await this.#network.connect(address, options, timeoutMs, signal)
      : undefined;
    if (link !== undefined && this.#isPlugged) return this.#track(link);
    link?.close();
    throw Object.assign(new Error(UNPLUGGED), { code: 'ENETUNREACH' });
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
