import { constants, fstatSync, openSync, writeSync } from 'node:fs';

/** Further lines are dropped and counted, until a reader that is slow or has stopped takes some. */
export const MAX_PENDING_LOG_BYTES = 1024 * 1024;
const RETRY_MS = 10;
/** For this long after the reader last took something, waiting lines keep a process from ending. */
const LINGER_MS = 1_000;

/**
 * Standard error as a destination that never throws and never waits. A line goes out before `write` returns if it
 * can, so a crash does not lose the lines that explain it. Otherwise it is queued, or dropped and counted.
 */
class LogSink {
  droppedLineCount = 0;
  #fd: number | undefined;
  readonly #pending: Buffer[] = [];
  #pendingBytes = 0;
  /** How much of the first pending line is out. */
  #writtenBytes = 0;
  /** The output ends in a part of a line that was dropped. */
  #isTorn = false;
  #stalledMs = 0;

  write(line: string): void {
    if (this.#pendingBytes >= MAX_PENDING_LOG_BYTES) {
      this.droppedLineCount++;
      return;
    }
    const bytes = Buffer.from(line);
    this.#pendingBytes += bytes.length;
    if (this.#pending.push(bytes) === 1) this.#flush();
  }

  #flush(): void {
    for (let line = this.#pending[0]; line !== undefined; line = this.#pending[0]) {
      try {
        this.#writeRest(line);
      } catch (error) {
        if ((error as NodeJS.ErrnoException).code === 'EAGAIN') return this.#retryLater();
        this.droppedLineCount++;
        this.#isTorn ||= this.#writtenBytes > 0;
      }
      this.#pending.shift();
      this.#pendingBytes -= line.length;
      this.#writtenBytes = this.#stalledMs = 0;
    }
  }

  #writeRest(line: Buffer): void {
    this.#fd ??= openStandardError();
    if (this.#isTorn) writeSync(this.#fd, '\n');
    this.#isTorn = false;
    while (this.#writtenBytes < line.length)
      this.#writtenBytes += writeSync(this.#fd, line, this.#writtenBytes);
  }

  #retryLater(): void {
    const timer = setTimeout(() => this.#flush(), RETRY_MS);
    this.#stalledMs += RETRY_MS;
    if (this.#stalledMs > LINGER_MS) timer.unref();
  }
}

/**
 * Using `process.stderr` makes a pipe or socket non-blocking. But a terminal stays blocking, and any process that
 * shares a pipe can make it block again, so those are opened anew where the system allows it.
 */
function openStandardError(): number {
  const { fd } = process.stderr;
  try {
    if (fstatSync(fd).isFile()) return fd;
    return openSync('/dev/stderr', constants.O_WRONLY | constants.O_NONBLOCK | constants.O_NOCTTY);
  } catch {
    return fd;
  }
}

/** A process has one, which all of its loggers share. */
export const logSink = new LogSink();
