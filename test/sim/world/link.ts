import type { FileRegion, FramePart } from '@highwater/protocol';
import type { Address, Link, LinkEvents, LinkOptions } from '@highwater/transport';
import type { Message, Rule } from './messages.ts';
import type { SimNetwork } from './network.ts';
import type { Process } from './process.ts';

const LENGTH_PREFIX_BYTES = 4;
const SCRIBBLE = 0xdb;

interface Outgoing {
  readonly parts: readonly FramePart[];
  readonly onSent: ((sent: boolean) => void) | undefined;
  readonly message: Message;
  readonly stall: Rule | undefined;
}

/** A frame, or else the end of the stream. */
interface InTransit {
  readonly frame: Buffer | undefined;
  readonly error: Error | undefined;
  readonly arrivalMs: number;
  readonly hold: Rule | undefined;
}

export function socketError(code: string): Error {
  return Object.assign(new Error(code), { code });
}

const isRegion = (part: FramePart): part is FileRegion => !Buffer.isBuffer(part);

/** One end of a simulated TCP connection: frames arrive whole and in order, or the connection breaks. */
export class SimLink implements Link {
  readonly remoteAddress: Address;
  readonly process: Process;
  readonly #network: SimNetwork;
  readonly #options: LinkOptions;
  readonly #isClient: boolean;
  #peer: SimLink = this;
  /** The API of each request that arrived here, by correlation id, since a response does not name its own. */
  readonly #asked = new Map<number, Pick<Message, 'apiKey' | 'apiVersion'>>();
  readonly #outgoing: Outgoing[] = [];
  readonly #incoming: InTransit[] = [];
  #events: LinkEvents | undefined;
  #frameLimitBytes = Infinity;
  #isPaused = true;
  #isWriting = false;
  #closed: { readonly error: Error | undefined } | undefined;

  /** The client's end, then the server's. */
  static pair(
    network: SimNetwork,
    address: Address,
    client: { readonly process: Process; readonly options: LinkOptions },
    server: { readonly process: Process; readonly options: LinkOptions },
  ): [SimLink, SimLink] {
    const near = new SimLink(network, client, address, true);
    const far = new SimLink(network, server, { host: client.process.host.name, port: 0 }, false);
    near.#peer = far;
    far.#peer = near;
    return [near, far];
  }

  private constructor(
    network: SimNetwork,
    { process, options }: { readonly process: Process; readonly options: LinkOptions },
    remoteAddress: Address,
    isClient: boolean,
  ) {
    this.remoteAddress = remoteAddress;
    this.process = process;
    this.#network = network;
    this.#options = options;
    this.#isClient = isClient;
    process.onExit.add(this.#onExit);
  }

  start(events: LinkEvents): void {
    this.#events = events;
    if (this.#closed === undefined) this.resume();
    else events.onClose(this.#closed.error);
  }

  send(parts: readonly FramePart[], onSent?: (sent: boolean) => void): void {
    const message = this.#describe(parts[0] as Buffer);
    this.#outgoing.push({ parts, onSent, message, stall: this.#network.ruleFor(message, 'stall') });
    if (!this.#isWriting) this.#writeSoon();
  }

  limitFrames(maxFrameBytes: number): void {
    this.#frameLimitBytes = maxFrameBytes;
  }

  pause(): void {
    this.#isPaused = true;
  }

  resume(): void {
    this.#isPaused = false;
    if (this.#incoming.length > 0) this.process.after(0, this.#receive);
  }

  close(error?: Error): void {
    if (this.#closed !== undefined) return;
    this.#closed = { error };
    this.process.onExit.delete(this.#onExit);
    this.#transmit(undefined, undefined, undefined);
    if (!this.#isWriting) this.#write();
    this.#events?.onClose(error);
  }

  /** The kernel closes a dead process's sockets, unless it has died too. */
  readonly #onExit = (): void => {
    this.#closed = { error: undefined };
    if (this.process.host.isPowered) this.#transmit(undefined, socketError('ECONNRESET'), undefined);
  };

  #describe(head: Buffer): Message {
    const [from, to] = [this.process.host.name, this.#peer.process.host.name];
    if (this.#isClient) {
      const [apiKey, apiVersion] = [head.readInt16BE(4), head.readInt16BE(6)];
      this.#peer.#asked.set(head.readInt32BE(8), { apiKey, apiVersion });
      return { from, to, kind: 'request', apiKey, apiVersion, frame: undefined };
    }
    const { apiKey, apiVersion } = this.#asked.get(head.readInt32BE(4)) ?? { apiKey: -1, apiVersion: -1 };
    this.#asked.delete(head.readInt32BE(4));
    return { from, to, kind: 'response', apiKey, apiVersion, frame: undefined };
  }

  /** File regions are read some time after they were handed over, so that the log can change under them. */
  #writeSoon(): void {
    this.#isWriting = true;
    if (this.#outgoing[0]?.parts.some(isRegion)) this.process.after(this.#network.readDelayMs(), this.#write);
    else Promise.resolve().then(this.#write).catch(this.#network.world.fail);
  }

  readonly #write = (): void => {
    const next = this.#outgoing[0];
    this.#isWriting = false;
    if (next === undefined || !this.process.isAlive) return;
    if (this.#closed !== undefined) return this.#finish(next, undefined);
    if (next.stall?.isReleased === false) return this.#network.onChange(this.process, this.#writeIfIdle);
    const reads: Promise<void>[] = [];
    const buffers = next.parts.map((part) => {
      if (!isRegion(part)) return part;
      const target = Buffer.allocUnsafe(part.sizeBytes);
      if (!part.isTruncated() && !part.tryReadInto(target, 0)) reads.push(part.readInto(target, 0));
      return target;
    });
    if (reads.length === 0) return this.#finish(next, buffers);
    this.#isWriting = true;
    Promise.allSettled(reads)
      .then((results) => {
        if (results.some(({ status }) => status === 'rejected')) this.close(socketError('EIO'));
        this.#finish(next, buffers);
      })
      .catch(this.#network.world.fail);
  };

  readonly #writeIfIdle = (): void => (this.#isWriting ? undefined : this.#write());

  #finish({ parts, onSent, message }: Outgoing, buffers: Buffer[] | undefined): void {
    this.#isWriting = true;
    for (const part of parts) {
      if (!isRegion(part)) continue;
      if (part.isTruncated()) this.close(new Error('the log was truncated under a fetch response'));
      part.release();
    }
    const isSent = buffers !== undefined && this.#closed === undefined;
    if (isSent) this.#launch(message, Buffer.concat(buffers).subarray(LENGTH_PREFIX_BYTES));
    this.#outgoing.shift();
    onSent?.(isSent);
    this.#isWriting = false;
    if (this.#outgoing.length > 0) this.#writeSoon();
  }

  #launch(message: Message, frame: Buffer): void {
    message.frame = frame;
    const fate = this.#network.fateOf(message, frame);
    if (fate !== 'lost') return this.#transmit(frame, undefined, fate);
    // TCP never skips a frame, so the connection goes with it.
    this.#transmit(undefined, socketError('ECONNRESET'), undefined);
    this.#peer.#transmit(undefined, socketError('ECONNRESET'), undefined);
  }

  #transmit(frame: Buffer | undefined, error: Error | undefined, hold: Rule | undefined): void {
    const peer = this.#peer;
    const delayMs = this.#network.latencyMs();
    if (peer.#closed === undefined) {
      peer.#incoming.push({ frame, error, hold, arrivalMs: this.#network.world.nowMs + delayMs });
      peer.process.after(delayMs, peer.#receive);
    } else if (frame !== undefined && peer.process.host.isPowered && !peer.process.isAlive) {
      peer.#transmit(undefined, socketError('ECONNRESET'), undefined);
    }
  }

  /** Hands over what has arrived, as one read from a socket would. */
  readonly #receive = (): void => {
    const network = this.#network;
    while (!this.#isPaused && this.#closed === undefined) {
      const next = this.#incoming[0];
      if (next === undefined || next.arrivalMs > network.world.nowMs) return;
      if (next.hold?.isReleased === false || network.isCut(this.#peer.process.host, this.process.host))
        return network.onChange(this.process, this.#receive);
      this.#incoming.shift();
      const { frame } = next;
      if (frame === undefined) return this.close(next.error);
      if (frame.length > Math.min(this.#options.maxFrameBytes, this.#frameLimitBytes))
        return this.close(new Error('the frame is too long'));
      this.#events?.onFrame(frame);
      if (this.#options.lendFrames) frame.fill(SCRIBBLE);
    }
  };
}
