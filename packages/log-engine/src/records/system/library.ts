/** Loads the compression libraries, and runs those that block their caller on a thread. */
import { createRequire } from 'node:module';
import type { Worker } from 'node:worker_threads';

/** The machine is at fault, not the batch: a library would not load, or its thread died. */
export class CodecUnavailableError extends Error {
  override readonly name = 'CodecUnavailableError';
  readonly code = 'CODEC_UNAVAILABLE';

  constructor(library: string, cause: unknown) {
    const reason = cause instanceof Error ? cause.message : String(cause);
    super(`The compression library ${library} is not available: ${reason}`, { cause });
  }
}

const load = createRequire(import.meta.url);

/** Loads a package at the first call, so that a codec nobody uses costs neither start-up time nor memory. */
export function lazyLibrary(name: string): () => unknown {
  let library: unknown;
  return () => {
    try {
      return (library ??= load(name) as unknown);
    } catch (error) {
      throw new CodecUnavailableError(name, error);
    }
  };
}

export function libraryPath(name: string): string {
  return load.resolve(name);
}

/** WebAssembly memory never shrinks, so ending an idle thread is the only way to get it back. */
const IDLE_MS = 5000;

/** Source text rather than a file, so that it works the same when this module is bundled. */
const workerSource = (librarySource: string): string => `
  const { parentPort } = require('node:worker_threads');
  const library = ${librarySource};
  Promise.resolve(library.init?.()).then(() => {
    parentPort.on('message', ({ method, input, argument }) => {
      try {
        const output = library[method](input, argument);
        parentPort.postMessage(output, [output.buffer]);
      } catch (error) {
        parentPort.postMessage(String(error.message));
      }
    });
  });
`;

interface Call {
  resolve(output: Uint8Array): void;
  reject(error: Error): void;
}

interface Thread {
  readonly worker: Worker;
  /** Replies come in the order of the calls. */
  readonly calls: Call[];
}

/**
 * Runs the bytes-to-bytes functions of a library that blocks its caller on one thread, which starts at the first call
 * and keeps the process alive only while a call is open.
 */
export class LibraryWorker {
  readonly #name: string;
  readonly #librarySource: string;
  #thread: Thread | undefined;
  #idleTimer: NodeJS.Timeout | undefined;

  /** `librarySource` is an expression that gives the library. Its `init`, if it has one, is awaited first. */
  constructor(name: string, librarySource: string) {
    this.#name = name;
    this.#librarySource = librarySource;
  }

  call(method: string, input: Uint8Array, argument: unknown): Promise<Uint8Array> {
    clearTimeout(this.#idleTimer);
    const { worker, calls } = (this.#thread ??= this.#start());
    // Posting a view would clone the whole buffer behind it.
    const copy = new Uint8Array(input);
    worker.ref();
    worker.postMessage({ method, input: copy, argument }, [copy.buffer]);
    return new Promise((resolve, reject) => calls.push({ resolve, reject }));
  }

  #start(): Thread {
    const { Worker } = process.getBuiltinModule('node:worker_threads');
    const worker = new Worker(workerSource(this.#librarySource), { eval: true, execArgv: [] });
    const thread: Thread = { worker, calls: [] };
    worker.on('message', (reply: Uint8Array | string) => {
      const call = thread.calls.shift();
      if (typeof reply === 'string') call?.reject(new Error(reply));
      else call?.resolve(reply);
      if (thread.calls.length > 0) return;
      worker.unref();
      this.#idleTimer = setTimeout(() => this.#stop(thread), IDLE_MS).unref();
    });
    worker.on('error', (error) => this.#abandon(thread, error));
    worker.on('exit', (code) => this.#abandon(thread, new Error(`its thread ended with code ${code}`)));
    return thread;
  }

  #stop(thread: Thread): void {
    if (this.#thread === thread) this.#thread = undefined;
    thread.worker.terminate().catch((error: unknown) => this.#abandon(thread, error));
  }

  /** The next call starts a new thread. */
  #abandon(thread: Thread, cause: unknown): void {
    if (this.#thread === thread) this.#thread = undefined;
    for (const call of thread.calls.splice(0)) call.reject(new CodecUnavailableError(this.#name, cause));
  }
}
