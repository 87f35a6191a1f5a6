/** The most bytes that a codec reads or writes on the event loop for one batch: about a millisecond of gzip. */
export const SYNC_LIMIT_BYTES = 256 * 1024;

/** A part of a compressed stream that decodes by itself. */
export interface Chunk {
  readonly bytes: Buffer;
  /** The decoded size, where the format states it. It may be a lie, but the library writes no more. */
  readonly statedBytes?: number;
}

/** Methods throw on malformed input. None is given a chunk whose stated size is over `limitBytes`. */
export interface Codec {
  /** Reads only the framing, lazily, and allocates nothing for the output. */
  split(compressed: Buffer): Iterable<Chunk>;
  /** Undefined when the output is over the limit, or when it cannot be had without waiting. */
  decodeSync(chunk: Chunk, limitBytes: number): Buffer | undefined;
  /** Undefined when the output is over the limit. */
  decode(chunk: Chunk, limitBytes: number): Promise<Buffer | undefined>;
  /** Returns the stream in pieces, to be joined. With a level, which is Kafka's, it never works on the event loop. */
  encode(plain: Buffer, level?: number): Promise<Uint8Array[]>;
}
