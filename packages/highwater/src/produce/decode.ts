import { TextDecoder } from 'node:util';
import { InputError } from '@highwater/record-formats';
import { OperatorError } from '@highwater/runtime';

/** The `--encoding` under which bytes are not looked at. */
export const BINARY = 'binary';

const GZIP_MARK = Buffer.from([0x1f, 0x8b]);
const BYTE_ORDER_MARKS = [
  { encoding: 'utf-8', mark: Buffer.from([0xef, 0xbb, 0xbf]) },
  { encoding: 'utf-16le', mark: Buffer.from([0xff, 0xfe]) },
  { encoding: 'utf-16be', mark: Buffer.from([0xfe, 0xff]) },
];
const MARKS = [GZIP_MARK, ...BYTE_ORDER_MARKS.map(({ mark }) => mark)];

/** The standard name of an encoding. */
export function encodingNamed(label: string): string {
  if (label === BINARY) return label;
  try {
    return new TextDecoder(label).encoding;
  } catch {
    throw new OperatorError(
      `The encoding ${JSON.stringify(label)} is not known. Give one such as utf-8, utf-16le, windows-1252 or binary`,
    );
  }
}

/** Turns chunks of text into UTF-8. A byte order mark overrules `encoding`. UTF-8 passes unchecked, with its mark. */
export class Utf8Converter {
  readonly #encoding: string;
  /** The input so far, until it is clear whether that starts with a mark. */
  #head: Buffer | undefined;
  #decoder: TextDecoder | undefined;

  constructor(encoding: string) {
    this.#encoding = encoding;
    if (encoding !== BINARY) this.#head = Buffer.alloc(0);
  }

  /** Call it last with no bytes and `isLast`. */
  convert(chunk: Buffer, isLast = false): Buffer {
    if (this.#head === undefined) return this.#decode(chunk, isLast);
    const head = (this.#head = Buffer.concat([this.#head, chunk]));
    const mayBecomeMark = MARKS.some((mark) => head.length < mark.length && startsWith(mark, head));
    if (mayBecomeMark && !isLast) return Buffer.alloc(0);
    if (startsWith(head, GZIP_MARK)) {
      throw new InputError(
        'is gzip data, not text. Unpack it, as in: gzip -dc FILE | highwater produce TOPIC',
      );
    }
    const encoding = BYTE_ORDER_MARKS.find(({ mark }) => startsWith(head, mark))?.encoding ?? this.#encoding;
    if (encoding !== 'utf-8') this.#decoder = new TextDecoder(encoding, { fatal: true });
    this.#head = undefined;
    return this.#decode(head, isLast);
  }

  #decode(bytes: Buffer, isLast: boolean): Buffer {
    const decoder = this.#decoder;
    if (decoder === undefined) return bytes;
    try {
      return Buffer.from(decoder.decode(bytes, { stream: true }) + (isLast ? decoder.decode() : ''));
    } catch {
      throw new InputError(
        `or one soon after it is not valid ${decoder.encoding}. The input is damaged or cut short, or has another --encoding`,
      );
    }
  }
}

function startsWith(bytes: Buffer, start: Buffer): boolean {
  return bytes.subarray(0, start.length).equals(start);
}
