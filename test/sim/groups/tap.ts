import {
  type Api,
  decodeRequest,
  decodeRequestHeader,
  decodeResponse,
  type RequestOf,
  type ResponseOf,
} from '@highwater/protocol';
import type { Link, Network } from '@highwater/transport';

const LENGTH_PREFIX_BYTES = 4;

/** Hears of a request as a client sends it. What it returns hears of the response, if that ever arrives. */
export type Listener<A extends Api> = (
  request: RequestOf<A>,
  host: string,
) => (response: ResponseOf<A>) => void;

/** Shows requests and their responses as the clients see them, whatever those clients then make of them. */
export class Tap {
  readonly #listeners = new Map<number, (frame: Buffer, host: string) => (reply: Buffer) => void>();

  on<A extends Api>(api: A, listener: Listener<A>): void {
    this.#listeners.set(api.key, (frame, host) => {
      const header = decodeRequestHeader(frame);
      const onResponse = listener(decodeRequest(api, header, frame), host);
      return (reply) => onResponse(decodeResponse(api, header.apiVersion, reply));
    });
  }

  wrap(network: Network): Network {
    return {
      listen: (...args) => network.listen(...args),
      connect: async (...args) => this.#wrapLink(await network.connect(...args)),
    };
  }

  #wrapLink(link: Link): Link {
    const waiting: (((reply: Buffer) => void) | undefined)[] = [];
    return {
      remoteAddress: link.remoteAddress,
      limitFrames: (maxFrameBytes) => link.limitFrames(maxFrameBytes),
      pause: () => link.pause(),
      resume: () => link.resume(),
      close: (error) => link.close(error),
      start: (events) =>
        link.start({
          onFrame(frame) {
            waiting.shift()?.(frame);
            events.onFrame(frame);
          },
          onClose: (error) => events.onClose(error),
        }),
      send: (parts, onSent) => {
        const frame = Buffer.concat(parts.filter((part) => Buffer.isBuffer(part))).subarray(
          LENGTH_PREFIX_BYTES,
        );
        waiting.push(this.#listeners.get(frame.readInt16BE(0))?.(frame, link.remoteAddress.host));
        link.send(parts, onSent);
      },
    };
  }
}
