import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import {
  type Api,
  decodeResponse,
  encodeRequest,
  type RequestInit,
  type ResponseOf,
} from '@highwater/protocol';
import { parseAddress } from '@highwater/transport';

export const CLOSED = 'the server closed the connection';

/** A connection that negotiates nothing and checks nothing, so that a test can send what no client would. */
export class Wire {
  readonly socket: Socket;
  #chunks: Buffer[] = [];
  #bufferedBytes = 0;
  #isClosed = false;
  #onChange: (() => void) | undefined;
  #lastCorrelationId = 0;

  static async open(address: string): Promise<Wire> {
    const wire = new Wire(connect({ ...parseAddress(address), noDelay: true }));
    await once(wire.socket, 'connect');
    return wire;
  }

  private constructor(socket: Socket) {
    this.socket = socket
      .on('data', (chunk) => {
        this.#chunks.push(chunk);
        this.#bufferedBytes += chunk.length;
        this.#onChange?.();
      })
      .on('error', () => socket.destroy())
      .on('close', () => {
        this.#isClosed = true;
        this.#onChange?.();
      });
  }

  /** A whole frame with the next correlation id, counting from 1. */
  encode<A extends Api>(api: A, version: number, body: RequestInit<A>): Buffer {
    const header = { correlationId: ++this.#lastCorrelationId, clientId: 'test' };
    return Buffer.concat(encodeRequest(api, version, header, body) as Buffer[]);
  }

  send<A extends Api>(api: A, version: number, body: RequestInit<A>): void {
    this.socket.write(this.encode(api, version, body));
  }

  /** The next frame, without its length. Rejects with `CLOSED` if there will be none. */
  async nextFrame(): Promise<Buffer> {
    return this.#take((await this.#take(4)).readInt32BE());
  }

  async receive<A extends Api>(api: A, version: number): Promise<ResponseOf<A>> {
    return decodeResponse(api, version, await this.nextFrame());
  }

  request<A extends Api>(api: A, version: number, body: RequestInit<A>): Promise<ResponseOf<A>> {
    this.send(api, version, body);
    return this.receive(api, version);
  }

  close(): void {
    this.socket.destroy();
  }

  async #take(sizeBytes: number): Promise<Buffer> {
    while (this.#bufferedBytes < sizeBytes) {
      if (this.#isClosed) throw new Error(CLOSED);
      await new Promise<void>((resolve) => (this.#onChange = resolve));
    }
    const bytes = this.#chunks.length === 1 ? this.#chunks[0] : Buffer.concat(this.#chunks);
    this.#chunks = [bytes.subarray(sizeBytes)];
    this.#bufferedBytes -= sizeBytes;
    return bytes.subarray(0, sizeBytes);
  }
}
