/** Standard output and error for the commands that end by themselves. */
import { fstatSync, writeFileSync } from 'node:fs';
import { OperatorError } from '@highwater/runtime';

/** The reader of standard output has gone, as `head` does. Let it pass: `cli.ts` then ends quietly. */
export class OutputClosedError extends Error {
  override readonly name = 'OutputClosedError';
}

/** Control characters, line and paragraph separators, and the marks that reorder text. */
const UNSAFE = /[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu;
const SHORT_ESCAPES: Readonly<Record<string, string>> = { '\n': '\\n', '\r': '\\r', '\t': '\\t' };

/**
 * Resolves once the system has taken all of `chunk`. So a slow reader slows the caller, the bytes may then be
 * reused, and an exit loses nothing. Each call is a system call: gather small pieces first.
 */
export function writeOut(chunk: string | Uint8Array): Promise<void> {
  return new Promise((resolve, reject) => {
    write(chunk, (error) => {
      if (error == null) return resolve();
      const isClosed = ['EPIPE', 'ECONNRESET', 'ERR_STREAM_DESTROYED'].includes(error.code ?? '');
      if (isClosed) return reject(new OutputClosedError('Standard output is closed', { cause: error }));
      reject(new OperatorError(`Cannot write to standard output: ${error.message}`, { cause: error }));
    });
  });
}

/** Into a file, `process.stdout` reports a write as done though a full disk took only a part of it. */
function write(chunk: string | Uint8Array, done: (error?: NodeJS.ErrnoException | null) => void): void {
  if (!isOutputFile()) {
    quietened(process.stdout).write(chunk, done);
    return;
  }
  try {
    writeFileSync(process.stdout.fd, chunk);
    done();
  } catch (error) {
    done(error as NodeJS.ErrnoException);
  }
}

export function isOutputFile(): boolean {
  return fstatSync(process.stdout.fd).isFile();
}

/** For people. Whatever came from users or servers must have been through `printable`. */
export function printLines(lines: readonly string[]): Promise<void> {
  return writeOut(lines.map((line) => `${line}\n`).join(''));
}

/** One JSON value on one line. */
export function printJson(value: unknown): Promise<void> {
  return writeOut(`${toJson(value)}\n`);
}

/** Like `JSON.stringify`, which leaves DEL, the C1 controls and the reordering marks as they are. */
export function toJson(value: unknown): string {
  return printable(JSON.stringify(value));
}

/** Text that a terminal shows on one line and does not act on. What it would act on is escaped as in JSON. */
export function printable(text: string): string {
  return text.replace(
    UNSAFE,
    (char) => SHORT_ESCAPES[char] ?? `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

/** A word of a command that someone may paste into a POSIX shell. */
export function shellWord(text: string): string {
  return /^[\w.:,=@/+-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}

/** To standard error, where a failure to write has nowhere to be told. */
export function writeError(text: string): void {
  quietened(process.stderr).write(text);
}

/** A remark that is no part of the result, on a line of standard error. */
export function note(text: string): void {
  writeError(`${printable(text)}\n`);
}

/** Ends the process once all that was written has left it. */
export async function exitAfterOutput(code: number | string): Promise<never> {
  await Promise.all(
    [process.stdout, process.stderr].map(
      (stream) => new Promise((resolve) => quietened(stream).write('', resolve)),
    ),
  );
  process.exit(code);
}

/** A failed write is also emitted as an event, which would end the process with a stack. */
function quietened(stream: NodeJS.WriteStream): NodeJS.WriteStream {
  if (!stream.listeners('error').includes(ignore)) stream.on('error', ignore);
  return stream;
}

function ignore(): void {
  // The write's callback has the error.
}
