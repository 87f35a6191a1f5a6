import { systemClock } from '@highwater/runtime/core';
import { printable, writeError } from './output.ts';
import { formatBytes, formatCount } from './units.ts';

/** Work that ends sooner shows no bar at all. */
const DELAY_MS = 500;
const REDRAW_MS = 100;
const BAR_COLUMNS = 20;
const CLEAR_LINE = '\r\x1b[K';

export interface ProgressOptions {
  /** Short, and in ASCII, as in `Producing`. */
  readonly label: string;
  /** What is counted, in the plural. */
  readonly unit: string;
  /** With either total there is a bar. If both are known, the bytes decide its length. */
  readonly totalCount?: number | undefined;
  readonly totalBytes?: number | undefined;
}

/**
 * A line on standard error that shows how far the work is, if that is a terminal and the work lasts. Set `count`
 * and `bytes` as often as you like: a timer draws them. Call `end` in a `finally`, before anything else is printed.
 */
export class Progress {
  count = 0;
  bytes = 0;
  totalCount: number | undefined;
  totalBytes: number | undefined;
  readonly #options: ProgressOptions;
  readonly #startMs = systemClock.monotonicMs();
  readonly #timer: NodeJS.Timeout | undefined;
  #isShown = false;

  constructor(options: ProgressOptions) {
    this.#options = options;
    this.totalCount = options.totalCount;
    this.totalBytes = options.totalBytes;
    if (process.stderr.isTTY && process.env.TERM !== 'dumb')
      this.#timer = setInterval(() => this.#draw(), REDRAW_MS).unref();
  }

  /** Makes room for other output on the terminal. The line comes back by itself. */
  clear(): void {
    if (this.#isShown) writeError(CLEAR_LINE);
    this.#isShown = false;
  }

  end(): void {
    clearInterval(this.#timer);
    this.clear();
  }

  #draw(): void {
    const elapsedMs = systemClock.monotonicMs() - this.#startMs;
    if (elapsedMs < DELAY_MS) return;
    const { count, bytes, totalCount, totalBytes } = this;
    const line = describeProgress({ ...this.#options, count, bytes, totalCount, totalBytes }, elapsedMs);
    // A line that wraps could not be drawn over. A terminal that does not know its width says 0.
    writeError(CLEAR_LINE + printable(line).slice(0, (process.stderr.columns || 80) - 1));
    this.#isShown = true;
  }
}

export function describeProgress(
  state: ProgressOptions & { readonly count: number; readonly bytes: number },
  elapsedMs: number,
): string {
  const { label, unit, count, bytes, totalCount, totalBytes } = state;
  const [done, total] = totalBytes ? [bytes, totalBytes] : [count, totalCount];
  const parts = [label];
  if (total) {
    const share = Math.min(Math.max(done / total, 0), 1);
    const bar = '#'.repeat(Math.floor(share * BAR_COLUMNS)).padEnd(BAR_COLUMNS, '-');
    parts.push(`[${bar}] ${Math.floor(share * 100)}%`);
  }
  parts.push(`${formatCount(count)}${totalCount ? `/${formatCount(totalCount)}` : ''} ${unit}`);
  const seconds = elapsedMs / 1000;
  if (bytes > 0) parts.push(formatBytes(bytes), `${formatBytes(bytes / seconds)}/s`);
  else if (count >= seconds) parts.push(`${formatCount(count / seconds)}/s`);
  return parts.join('  ');
}
