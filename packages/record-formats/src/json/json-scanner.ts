import { MAX_JSON_DEPTH } from '../limits.ts';
import { NOT_ONE_LINE_JSON, OneLineJson } from './one-line-json.ts';
import { skipPlainText, viewOf } from './plain-text.ts';

export type JsonKind = 'object' | 'array' | 'string' | 'number' | 'boolean' | 'null';

export class JsonSyntaxError extends Error {
  override readonly name = 'JsonSyntaxError';
  /** Of the first byte that is wrong. */
  readonly position: number;

  constructor(message: string, position: number) {
    super(message);
    this.position = position;
  }
}

const END = 0x100;
const TAB = 0x09;
const LF = 0x0a;
const CR = 0x0d;
const SPACE = 0x20;
const QUOTE = 0x22;
const BACKSLASH = 0x5c;
const COMMA = 0x2c;
const COLON = 0x3a;
const PLUS = 0x2b;
const MINUS = 0x2d;
const DOT = 0x2e;
const ZERO = 0x30;
const NINE = 0x39;
const OPEN_ARRAY = 0x5b;
const CLOSE_ARRAY = 0x5d;
const OPEN_OBJECT = 0x7b;
const CLOSE_OBJECT = 0x7d;
const LOWER_E = 0x65;
const UPPER_E = 0x45;
const LOWER_F = 0x66;
const LOWER_N = 0x6e;
const LOWER_T = 0x74;
const LOWER_U = 0x75;
const ESCAPE_LETTERS = Buffer.from('"\\/bfnrtu');
const HEX_DIGITS = Buffer.from('0123456789abcdefABCDEF');

const sharedFastPath = new OneLineJson();
let lastTextId = 0;

/**
 * Walks RFC 8259 JSON in UTF-8 bytes without building values, so that a caller can keep a value's own text.
 * `JSON.parse` cannot do that job: it rounds numbers, drops repeated names and reorders numeric ones.
 *
 * The caller checks that the bytes are UTF-8. The scanner throws `JsonSyntaxError` for all else.
 */
export class JsonScanner {
  readonly bytes: Buffer;
  position = 0;
  /** The scanner treats this position as the end of its input. */
  end: number;
  /** Whether the string that was passed last holds a backslash. */
  sawEscape = false;
  #sawLineBreak = false;
  readonly #view: DataView;
  readonly #fastPath: OneLineJson;
  readonly #textId = ++lastTextId;

  /** A scan that is made in the middle of another must bring its own `fastPath`. */
  constructor(bytes: Buffer, fastPath = sharedFastPath) {
    this.bytes = bytes;
    this.#fastPath = fastPath;
    this.end = bytes.length;
    this.#view = viewOf(bytes);
  }

  /** Passes the next value if it is null, and says whether it was. */
  skipNull(): boolean {
    if (this.peek() !== 'null') return false;
    this.skipValue();
    return true;
  }

  atEnd(): boolean {
    return this.#nextToken() === END;
  }

  /** Whether a line break has been passed between tokens since the last call. */
  takeLineBreak(): boolean {
    const saw = this.#sawLineBreak;
    this.#sawLineBreak = false;
    return saw;
  }

  expectEnd(): void {
    if (!this.atEnd()) this.#fail('nothing more');
  }

  /** Moves to the first byte of the next value, and tells its kind from that byte alone. */
  peek(): JsonKind {
    const byte = this.#nextToken();
    if (byte === QUOTE) return 'string';
    if (byte === OPEN_OBJECT) return 'object';
    if (byte === OPEN_ARRAY) return 'array';
    if (byte === MINUS || isDigit(byte)) return 'number';
    if (byte === LOWER_T || byte === LOWER_F) return 'boolean';
    if (byte === LOWER_N) return 'null';
    return this.#fail('a value');
  }

  /** Checks the next value and stops just after it. */
  skipValue(depth = 0): void {
    const kind = this.peek();
    if (kind === 'string') this.#skipString();
    else if (kind === 'number') this.#skipNumber();
    else if (kind === 'null') this.#skipWord('null');
    else if (kind === 'boolean') this.#skipWord(this.#byte() === LOWER_T ? 'true' : 'false');
    else if (depth === 0 && this.#skipOnOneLine()) return;
    else if (depth === MAX_JSON_DEPTH) {
      throw new JsonSyntaxError(`a value is nested more than ${MAX_JSON_DEPTH} levels deep`, this.position);
    } else if (kind === 'array') this.#skipArray(depth + 1);
    else this.#skipObject(depth + 1);
  }

  /** Call after `peek` found an object. Returns whether it has a member; if not, the object has been passed. */
  enterObject(): boolean {
    this.position++;
    return !this.#take(CLOSE_OBJECT);
  }

  nextMember(): boolean {
    if (this.#take(COMMA)) return true;
    return this.#take(CLOSE_OBJECT) ? false : this.#fail('"," or "}"');
  }

  /** Call after `peek` found an array. Returns whether it has an element; if not, the array has been passed. */
  enterArray(): boolean {
    this.position++;
    return !this.#take(CLOSE_ARRAY);
  }

  nextElement(): boolean {
    if (this.#take(COMMA)) return true;
    return this.#take(CLOSE_ARRAY) ? false : this.#fail('"," or "]"');
  }

  /** Reads a member's name and its colon. A name among `likely`, which must be ASCII, costs no allocation. */
  readName(likely: readonly string[] = []): string {
    this.#expectName();
    const start = this.position;
    this.#skipString();
    const name = this.#match(likely, start + 1, this.position - 1) ?? this.decodeString(start);
    this.#skipColon();
    return name;
  }

  /** Call after `peek` found a string. */
  readString(): string {
    const start = this.position;
    this.#skipString();
    return this.decodeString(start);
  }

  /** Returns the next value's own text. */
  readText(): string {
    this.peek();
    const start = this.position;
    this.skipValue();
    return this.bytes.toString('utf8', start, this.position);
  }

  /** Decodes the string that began at `start` and has just been passed. */
  decodeString(start: number): string {
    return this.sawEscape
      ? (JSON.parse(this.bytes.toString('utf8', start, this.position)) as string)
      : this.bytes.toString('utf8', start + 1, this.position - 1);
  }

  #match(names: readonly string[], start: number, end: number): string | undefined {
    for (const name of names) {
      if (name.length === end - start && this.#holds(name, start)) return name;
    }
    return undefined;
  }

  #holds(ascii: string, start: number): boolean {
    for (let i = 0; i < ascii.length; i++) {
      if (this.bytes[start + i] !== ascii.charCodeAt(i)) return false;
    }
    return true;
  }

  #byte(): number {
    return this.position < this.end ? (this.bytes[this.position] ?? END) : END;
  }

  #nextToken(): number {
    for (; ; this.position++) {
      const byte = this.#byte();
      if (byte > SPACE) return byte;
      if (byte === LF || byte === CR) this.#sawLineBreak = true;
      else if (byte !== SPACE && byte !== TAB) return byte;
    }
  }

  #take(token: number): boolean {
    if (this.#nextToken() !== token) return false;
    this.position++;
    return true;
  }

  #expectName(): void {
    if (this.#nextToken() !== QUOTE) this.#fail('a name in double quotes');
  }

  #skipColon(): void {
    if (!this.#take(COLON)) this.#fail('":"');
  }

  #skipOnOneLine(): boolean {
    const after = this.#fastPath.skipContainer(this.bytes, this.#textId, this.position);
    if (after === NOT_ONE_LINE_JSON || after > this.end) return false;
    this.position = after;
    return true;
  }

  #skipArray(depth: number): void {
    for (let more = this.enterArray(); more; more = this.nextElement()) this.skipValue(depth);
  }

  #skipObject(depth: number): void {
    for (let more = this.enterObject(); more; more = this.nextMember()) {
      this.#expectName();
      this.#skipString();
      this.#skipColon();
      this.skipValue(depth);
    }
  }

  #skipString(): void {
    this.sawEscape = false;
    this.position++;
    while (true) {
      this.position = skipPlainText(this.#view, this.position, this.end);
      const stop = this.#byte();
      if (stop !== QUOTE && stop !== BACKSLASH) {
        this.#fail(stop === END ? 'a closing quote' : 'a closing quote, or an escape such as \\n or \\t');
      }
      this.position++;
      if (stop === QUOTE) return;
      this.#skipEscape();
    }
  }

  #skipEscape(): void {
    this.sawEscape = true;
    const isUnicode = this.#byte() === LOWER_U;
    this.#skipOneOf(ESCAPE_LETTERS, 'an escape (write a backslash as \\\\)');
    if (isUnicode) for (let i = 0; i < 4; i++) this.#skipOneOf(HEX_DIGITS, 'four hex digits after \\u');
  }

  #skipOneOf(allowed: Buffer, expected: string): void {
    const byte = this.#byte();
    for (let i = 0; allowed[i] !== byte; i++) {
      if (i === allowed.length) this.#fail(expected);
    }
    this.position++;
  }

  #skipNumber(): void {
    if (this.#byte() === MINUS) this.position++;
    if (this.#byte() === ZERO) this.position++;
    else this.#skipDigits();
    if (this.#byte() === DOT) {
      this.position++;
      this.#skipDigits();
    }
    if (this.#byte() === LOWER_E || this.#byte() === UPPER_E) {
      this.position++;
      if (this.#byte() === PLUS || this.#byte() === MINUS) this.position++;
      this.#skipDigits();
    }
  }

  #skipDigits(): void {
    if (!isDigit(this.#byte())) this.#fail('a digit');
    while (isDigit(this.#byte())) this.position++;
  }

  #skipWord(word: string): void {
    if (this.position + word.length > this.end || !this.#holds(word, this.position)) this.#fail('a value');
    this.position += word.length;
  }

  #fail(expected: string): never {
    const ahead = this.bytes.toString('utf8', this.position, Math.min(this.position + 64, this.end));
    const found = ahead === '' ? 'the end' : JSON.stringify(Array.from(ahead).slice(0, 16).join(''));
    throw new JsonSyntaxError(`expected ${expected} but found ${found}`, this.position);
  }
}

function isDigit(byte: number): boolean {
  return byte >= ZERO && byte <= NINE;
}
