import { createReadStream, fstatSync, open, type Stats } from 'node:fs';
import { Socket } from 'node:net';
import type { Readable } from 'node:stream';
import { isatty, ReadStream } from 'node:tty';
import { getSystemErrorMap, promisify } from 'node:util';
import { CommandError } from '../terminal/failure.ts';

const STDIN_FD = 0;
const CHUNK_BYTES = 256 * 1024;

export interface Source {
  /** Destroying it ends a read that is waiting. */
  readonly stream: Readable;
  /** Known for a file only. */
  readonly sizeBytes: number | undefined;
  readonly isTerminal: boolean;
}

/** `-` is standard input. Opening a named pipe waits for its writer. */
export async function openSource(path: string): Promise<Source> {
  const name = path === '-' ? 'Standard input' : JSON.stringify(path);
  const fd = path === '-' ? STDIN_FD : await openFile(path, name);
  const stats = fstatSync(fd);
  if (stats.isDirectory()) {
    const hint = 'Name one file, or join several, as in: cat FOLDER/* | highwater produce TOPIC';
    throw new CommandError('INVALID_INPUT', `${name} is a folder`, hint);
  }
  const sizeBytes = stats.isFile() ? stats.size : undefined;
  return { stream: streamOf(fd, stats), sizeBytes, isTerminal: isatty(fd) };
}

async function openFile(path: string, name: string): Promise<number> {
  try {
    return await promisify(open)(path, 'r');
  } catch (error) {
    const { errno = 0, message } = error as NodeJS.ErrnoException;
    const reason = getSystemErrorMap().get(errno)?.[1] ?? message;
    const hint =
      'The argument after the topic is a file. To send some text: echo TEXT | highwater produce TOPIC';
    throw new CommandError('INVALID_INPUT', `${name} cannot be read: ${reason}`, hint);
  }
}

/** A file stream reads on a thread. While that waits for a pipe or a terminal, the process could not exit. */
function streamOf(fd: number, stats: Stats): Readable {
  if (fd === STDIN_FD && !stats.isFile()) return process.stdin;
  if (isatty(fd)) return new ReadStream(fd);
  if (stats.isFIFO()) return new Socket({ fd, readable: true, writable: false });
  return createReadStream('', { fd, highWaterMark: CHUNK_BYTES });
}
