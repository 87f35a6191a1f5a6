import { MIB } from '../limits.ts';
import { LOCALS, NOT_ONE_LINE_JSON, OVERREAD_BYTES, skipOneLineValue } from './one-line-program.ts';
import { assemble } from './wasm.ts';

export { NOT_ONE_LINE_JSON };

const WASM_PAGE_BYTES = 64 * 1024;
/** Half of this, the longest value that is sure to fit, is the brokers' default `max.message.bytes`. */
const WINDOW_BYTES = 2 * MIB;

interface Checker {
  readonly run: (position: number) => number;
  readonly window: Uint8Array;
}

/** Node's types leave it out. */
declare const WebAssembly: {
  Module: new (bytes: Uint8Array) => object;
  Instance: new (module: object) => { exports: Pick<Checker, 'run'> & { memory: { buffer: ArrayBuffer } } };
};

/** Under `--jitless`, a tight `ulimit -v` or a CPU without SIMD, everything is declined. */
function instantiate(windowBytes: number): Checker {
  const memoryPages = Math.ceil((windowBytes + OVERREAD_BYTES) / WASM_PAGE_BYTES);
  const bytes = assemble({ ...LOCALS, memoryPages, body: skipOneLineValue });
  try {
    const { run, memory } = new WebAssembly.Instance(new WebAssembly.Module(bytes)).exports;
    return { run, window: new Uint8Array(memory.buffer) };
  } catch {
    return { run: () => NOT_ONE_LINE_JSON, window: new Uint8Array(windowBytes + 1) };
  }
}

/**
 * The fast path for JSON that is valid, on one line and not deeply nested. Checking values is most of what a
 * large produce or read costs, so this explains nothing: whatever it declines goes to `JsonScanner`.
 *
 * It works on a copy of part of one text, its window. Texts that are scanned in turns need one each.
 */
export class OneLineJson {
  readonly #windowBytes: number;
  /** Made at first use, to keep it out of start-up. */
  #instance: Checker | undefined;
  /** Which text the window is from, and where in it. */
  #textId: number | undefined;
  #start = 0;
  #end = 0;

  constructor(windowBytes = WINDOW_BYTES) {
    this.#windowBytes = windowBytes;
  }

  /** Whether `text` is one value and nothing else. False says nothing. */
  takesWhole(text: Uint8Array): boolean {
    if (text.length > this.#windowBytes) return false;
    this.#textId = undefined;
    this.#fill(text);
    return this.#checker.run(0) === text.length;
  }

  /**
   * The position after the object or array at `position`, or `NOT_ONE_LINE_JSON`. Calls with the same `textId`
   * must pass the same bytes.
   */
  skipContainer(text: Uint8Array, textId: number, position: number): number {
    const isRunningOut = this.#end < text.length && position > this.#end - this.#windowBytes / 2;
    if (textId !== this.#textId || position < this.#start || isRunningOut) {
      const isWhole = text.length <= this.#windowBytes;
      this.#textId = textId;
      this.#start = isWhole ? 0 : position;
      this.#end = Math.min(this.#start + this.#windowBytes, text.length);
      this.#fill(isWhole ? text : text.subarray(position, this.#end));
    }
    const after = this.#checker.run(position - this.#start);
    return after === NOT_ONE_LINE_JSON ? after : this.#start + after;
  }

  get #checker(): Checker {
    return (this.#instance ??= instantiate(this.#windowBytes));
  }

  #fill(bytes: Uint8Array): void {
    const { window } = this.#checker;
    window.set(bytes);
    window[bytes.length] = 0;
  }
}
