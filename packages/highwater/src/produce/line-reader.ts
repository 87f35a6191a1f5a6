import { setImmediate } from 'node:timers/promises';
import type { ProducerRecord } from '@highwater/client';
import { type FormatOptions, InputError, lineParser } from '@highwater/record-formats';
import { type Decoder, decoderFor, OperatorError } from '@highwater/runtime';
import type { LineSet } from './line-set.ts';
import { LineSplitter } from './line-splitter.ts';
import type { LineBatch } from './send-window.ts';

/** Input is parsed in slices, so that one of very short lines cannot make too many records at once. */
const SLICE_BYTES = 64 * 1024;
const LF = 0x0a;
const MAX_MARK_BYTES = 3;
const EMPTY = Buffer.alloc(0);

/** The `--encoding` under which bytes are not looked at. */
export const BINARY = 'binary';

/** The standard name of an encoding. */
export function encodingNamed(label: string): string {
  try {
    return label === BINARY ? label : decoderFor(EMPTY, label).encoding;
  } catch {
    throw new OperatorError(
      `The encoding ${JSON.stringify(label)} is not known. Give one such as utf-8, utf-16le, windows-1252 or binary`,
    );
  }
}

export interface ReadOptions extends FormatOptions {
  readonly encoding: string;
  readonly maxLineBytes: number;
  readonly skipLines: LineSet;
}

/** Turns an input's bytes into records. */
export class LineReader {
  /** Of the input, before any conversion. */
  readBytes = 0;
  readonly #encoding: string;
  readonly #splitter: LineSplitter;
  /** The input so far, until there is enough of it to hold a byte order mark. */
  #start = EMPTY;
  #decoder: Decoder | undefined;
  #batch: LineBatch = { records: [], lines: [], sizeBytes: 0 };

  constructor(options: ReadOptions) {
    const { encoding, maxLineBytes, skipLines: skipped } = options;
    const parse = lineParser(options);
    this.#encoding = encoding;
    this.#splitter = new LineSplitter(
      { isText: encoding !== BINARY, maxLineBytes, skipped },
      (block, start, end) => {
        const record: ProducerRecord | undefined = parse(block, start, end);
        if (record === undefined) return;
        this.#batch.records.push(record);
        this.#batch.lines.push(this.#splitter.lineNumber);
        this.#batch.sizeBytes += end - start;
      },
    );
  }

  /** The first line that has not been yielded, and so the one that an `InputError` is about. */
  get lineNumber(): number {
    return this.#splitter.lineNumber;
  }

  /**
   * Yields the records of whole lines as soon as they have arrived, and all those before a bad line before it
   * throws. After `signal`, a line without its end is dropped: it may have been cut short.
   */
  async *read(chunks: AsyncIterable<Buffer>, signal: AbortSignal): AsyncGenerator<LineBatch, void> {
    for await (const chunk of chunks) {
      for (let at = 0; at < chunk.length; at += SLICE_BYTES) {
        const slice = chunk.subarray(at, at + SLICE_BYTES);
        this.readBytes += slice.length;
        yield* this.#parse(() => this.#splitter.push(this.#toUtf8(slice, false)));
      }
    }
    // Ctrl-C also ends the program that feeds this one, and the event loop may tell of that first.
    await setImmediate();
    await setImmediate();
    signal.throwIfAborted();
    yield* this.#parse(() => {
      this.#splitter.push(this.#toUtf8(EMPTY, true));
      this.#splitter.end();
    });
  }

  /** UTF-8 passes as it is. The splitter checks it, and so can name a bad line, or skip it. */
  #toUtf8(chunk: Buffer, isLast: boolean): Buffer {
    if (this.#encoding === BINARY) return chunk;
    let bytes = chunk;
    if (this.#decoder === undefined) {
      bytes = this.#start = Buffer.concat([this.#start, chunk]);
      if (bytes.length < MAX_MARK_BYTES && !bytes.includes(LF) && !isLast) return EMPTY;
      this.#decoder = decoderFor(bytes, this.#encoding);
    }
    const { encoding } = this.#decoder;
    try {
      return encoding === 'utf-8' ? bytes : Buffer.from(this.#decoder.decode(bytes, { stream: !isLast }));
    } catch {
      throw new InputError(
        `or one soon after it is not valid ${encoding}. The input is damaged or cut short, or has another --encoding`,
      );
    }
  }

  *#parse(push: () => void): Generator<LineBatch, void> {
    try {
      push();
    } finally {
      const batch = this.#batch;
      this.#batch = { records: [], lines: [], sizeBytes: 0 };
      if (batch.records.length > 0) yield batch;
    }
  }
}
