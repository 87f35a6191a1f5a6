import { isUtf8 } from 'node:buffer';
import { hasUtf8Mark, InputError } from '@highwater/record-formats';
import type { LineSet } from './line-set.ts';

const NUL = 0x00;
const LF = 0x0a;
const CR = 0x0d;
/** A byte order mark and a CR, which do not count towards a line's length. */
const FRAMING_BYTES = 4;
const BINARY_ADVICE =
  'If it is gzip data, unpack it with gzip -dc. To store bytes as they are, pass --encoding binary';

export interface SplitOptions {
  /** If not, a line is whatever comes before an LF. */
  readonly isText: boolean;
  readonly maxLineBytes: number;
  /** These are passed over unchecked, so that a bad line can be skipped. */
  readonly skipped: LineSet;
}

/** The line is `block` from `start` up to `end`. Most lines share their block with many others. */
export type LineListener = (block: Buffer, start: number, end: number) => void;

/** Cuts chunks of UTF-8 into lines. What it or its listener throws is about the line `lineNumber`. */
export class LineSplitter {
  /** Of the line being read, from 1. Every earlier one has been dealt with. */
  lineNumber = 1;
  readonly #options: SplitOptions;
  readonly #onLine: LineListener;
  /** The start of a line whose end has not come yet. */
  #pieces: Buffer[] = [];
  #piecesBytes = 0;

  constructor(options: SplitOptions, onLine: LineListener) {
    this.#options = options;
    this.#onLine = onLine;
  }

  get hasOpenLine(): boolean {
    return this.#piecesBytes > 0;
  }

  push(chunk: Buffer): void {
    const wholeEnd = chunk.lastIndexOf(LF) + 1;
    const firstEnd = this.hasOpenLine ? chunk.indexOf(LF) + 1 : 0;
    if (firstEnd > 0) this.#split(this.#join(chunk.subarray(0, firstEnd)));
    if (wholeEnd > firstEnd) this.#split(chunk.subarray(firstEnd, wholeEnd));
    if (wholeEnd < chunk.length) this.#keep(chunk.subarray(wholeEnd));
  }

  /** The last line needs no line end. */
  end(): void {
    const { isText } = this.#options;
    const rest = this.#join(Buffer.of(LF));
    const isOnlyMark = isText && rest.length === 4 && hasUtf8Mark(rest, 0);
    if (rest.length > 1 && !isOnlyMark) this.#split(rest);
  }

  #keep(piece: Buffer): void {
    const { isText, maxLineBytes, skipped } = this.#options;
    if (skipped.has(this.lineNumber)) this.#pieces.length = 0;
    this.#pieces.push(piece);
    this.#piecesBytes += piece.length;
    if (this.#piecesBytes <= maxLineBytes + FRAMING_BYTES || skipped.has(this.lineNumber)) return;
    if (isText) checkControls(Buffer.concat(this.#pieces).subarray(0, -1));
    throw this.#tooLong();
  }

  #join(last: Buffer): Buffer {
    const block = Buffer.concat([...this.#pieces, last]);
    this.#pieces = [];
    this.#piecesBytes = 0;
    return block;
  }

  /** `block` is whole lines. It is checked as one, and line by line only if it holds a fault. */
  #split(block: Buffer): void {
    const { isText, maxLineBytes, skipped } = this.#options;
    const hasFault = isText && (block.includes(NUL) || !isUtf8(block));
    const hasCr = isText && block.includes(CR);
    const lastSkipped = skipped.last;
    for (let next = 0; next < block.length; this.lineNumber++) {
      let start = next;
      let end = block.indexOf(LF, start);
      next = end + 1;
      if (this.lineNumber <= lastSkipped && skipped.has(this.lineNumber)) continue;
      if (isText && hasUtf8Mark(block, start)) start += 3;
      if (hasCr && block[end - 1] === CR) end--;
      if (hasFault || (hasCr && isBefore(block.indexOf(CR, start), end)))
        checkText(block.subarray(start, end));
      if (end - start > maxLineBytes) throw this.#tooLong();
      this.#onLine(block, start, end);
    }
  }

  #tooLong(): InputError {
    return new InputError(
      `is longer than ${this.#options.maxLineBytes} bytes. Split it, or raise --max-line-bytes`,
    );
  }
}

function isBefore(found: number, end: number): boolean {
  return found >= 0 && found < end;
}

function checkText(line: Buffer): void {
  checkControls(line);
  if (isUtf8(line)) return;
  throw new InputError(
    `is not valid UTF-8. Name its encoding, as in --encoding windows-1252. ${BINARY_ADVICE}`,
  );
}

function checkControls(line: Buffer): void {
  if (line.includes(NUL)) {
    throw new InputError(
      'holds a zero byte, as UTF-16 without a byte order mark, UTF-32 and binary files do. For UTF-16, pass ' +
        `--encoding utf-16le or utf-16be. ${BINARY_ADVICE}`,
    );
  }
  if (line.includes(CR)) {
    throw new InputError(
      "holds a carriage return (CR) with no line feed after it. If it ends a line, convert the input with tr '\\r' '\\n'. " +
        'If it is part of the value, pass --encoding binary',
    );
  }
}
