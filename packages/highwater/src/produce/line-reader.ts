import { setImmediate } from 'node:timers/promises';
import type { ProducerRecord } from '@highwater/client';
import { type FormatOptions, lineParser } from '@highwater/record-formats';
import { BINARY, Utf8Converter } from './decode.ts';
import type { LineSet } from './line-set.ts';
import { LineSplitter } from './line-splitter.ts';
import type { Parcel } from './send-window.ts';

/** Input is parsed in slices, so that one of very short lines cannot make too many records at once. */
const SLICE_BYTES = 64 * 1024;

export interface ReadOptions extends FormatOptions {
  readonly encoding: string;
  readonly maxLineBytes: number;
  readonly skipLines: LineSet;
}

/** Turns an input's bytes into records. */
export class LineReader {
  /** Of the input, before any conversion. */
  readBytes = 0;
  readonly #converter: Utf8Converter;
  readonly #splitter: LineSplitter;
  #parcel: Parcel = { records: [], lines: [], sizeBytes: 0 };

  constructor(options: ReadOptions) {
    const { encoding, maxLineBytes, skipLines: skipped } = options;
    const parse = lineParser(options);
    this.#converter = new Utf8Converter(encoding);
    this.#splitter = new LineSplitter(
      { isText: encoding !== BINARY, maxLineBytes, skipped },
      (block, start, end) => {
        const record: ProducerRecord | undefined = parse(block, start, end);
        if (record === undefined) return;
        this.#parcel.records.push(record);
        this.#parcel.lines.push(this.#splitter.lineNumber);
        this.#parcel.sizeBytes += end - start;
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
  async *read(chunks: AsyncIterable<Buffer>, signal: AbortSignal): AsyncGenerator<Parcel, void> {
    for await (const chunk of chunks) {
      for (let at = 0; at < chunk.length; at += SLICE_BYTES) {
        const slice = chunk.subarray(at, at + SLICE_BYTES);
        this.readBytes += slice.length;
        yield* this.#parse(() => this.#splitter.push(this.#converter.convert(slice)));
      }
    }
    // Ctrl-C also ends the program that feeds this one, and the event loop may tell of that first.
    await setImmediate();
    await setImmediate();
    signal.throwIfAborted();
    yield* this.#parse(() => {
      this.#splitter.push(this.#converter.convert(Buffer.alloc(0), true));
      this.#splitter.end();
    });
  }

  *#parse(step: () => void): Generator<Parcel, void> {
    try {
      step();
    } finally {
      const parcel = this.#parcel;
      this.#parcel = { records: [], lines: [], sizeBytes: 0 };
      if (parcel.records.length > 0) yield parcel;
    }
  }
}
