import { usingEnvironment } from '@highwater/client';
import { type Link, type Network, systemNetwork } from '@highwater/transport';

/**
 * - `cut`: the request is never sent, and the connection closes.
 * - `lose-reply`: the broker gets it, and the connection closes in place of the reply.
 * - `swallow`: neither it nor anything after it is sent, and the connection stays open.
 * - a function: changes the reply's bytes.
 */
export type Fault = 'cut' | 'lose-reply' | 'swallow' | ((reply: Buffer) => void) | undefined;

/** Real sockets, with a fault chosen for each request. */
export class FaultyNetwork {
  faultFor: (apiKey: number) => Fault = () => undefined;
  readonly links = new Set<Link>();
  /** The API key of every request so far. */
  readonly requests: number[] = [];
  mostLinks = 0;
  faultCount = 0;

  /** To spread into a client's options. */
  get options(): object {
    const network: Network = {
      listen: (...args) => systemNetwork.listen(...args),
      connect: async (...args) => this.#wrap(await systemNetwork.connect(...args)),
    };
    return usingEnvironment({ network });
  }

  count(apiKey: number): number {
    return this.requests.filter((key) => key === apiKey).length;
  }

  cutAll(): void {
    for (const link of this.links) link.close(new Error('cut by the test'));
  }

  #wrap(link: Link): Link {
    const faults = new Map<number, Fault>();
    let isSwallowing = false;
    this.mostLinks = Math.max(this.mostLinks, this.links.add(link).size);
    return {
      remoteAddress: link.remoteAddress,
      limitFrames: (maxFrameBytes) => link.limitFrames(maxFrameBytes),
      pause: () => link.pause(),
      resume: () => link.resume(),
      close: (error) => link.close(error),
      start: (events) =>
        link.start({
          onFrame(frame) {
            const fault = faults.get(frame.readInt32BE(0));
            if (typeof fault === 'function') fault(frame);
            if (fault === 'lose-reply') link.close(new Error('reply lost by the test'));
            else events.onFrame(frame);
          },
          onClose: (error) => {
            this.links.delete(link);
            events.onClose(error);
          },
        }),
      send: (parts, onSent) => {
        const header = parts[0] as Buffer;
        const fault = this.faultFor(header.readInt16BE(4));
        this.requests.push(header.readInt16BE(4));
        faults.set(header.readInt32BE(8), fault);
        if (fault !== undefined) this.faultCount++;
        isSwallowing ||= fault === 'cut' || fault === 'swallow';
        if (fault === 'cut') setImmediate(() => link.close(new Error('cut by the test')));
        if (!isSwallowing) link.send(parts, onSent);
      },
    };
  }
}

/** A repeatable source of numbers in [0, 1). */
export function seededRandom(seed: number): () => number {
  let state = seed;
  return () => (state = (Math.imul(state, 1664525) + 1013904223) >>> 0) / 2 ** 32;
}
