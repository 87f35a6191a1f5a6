const NUMBER = new Intl.NumberFormat('en-US');

export function formatNumber(value: number | null): string {
  return value === null ? 'unknown' : NUMBER.format(value);
}

export function countOf(count: number, noun: string): string {
  return `${NUMBER.format(count)} ${noun}${count === 1 ? '' : 's'}`;
}

export function formatBytes(sizeBytes: number): string {
  if (sizeBytes < 1024) return `${sizeBytes} B`;
  const kib = sizeBytes / 1024;
  return kib < 1024 ? `${kib.toFixed(1)} KiB` : `${(kib / 1024).toFixed(1)} MiB`;
}

/** Swedish dates are ISO 8601's, and unlike `toISOString` these are in the reader's time zone. */
const ISO_LIKE = 'sv-SE';

export function formatClock(timeMs: number): string {
  return new Date(timeMs).toLocaleTimeString(ISO_LIKE);
}

export function formatDate(timeMs: number): string {
  return new Date(timeMs).toLocaleString(ISO_LIKE);
}

/** Kafka clients can store timestamps that no calendar holds. Those are shown as numbers. */
export function formatTime(timeMs: number): string {
  const date = new Date(timeMs);
  if (timeMs < 0 || Number.isNaN(date.getTime())) return String(timeMs);
  return `${formatDate(timeMs)}.${String(date.getMilliseconds()).padStart(3, '0')}`;
}

/** The smallest of 1, 2, 5, 10, 20 and so on that is at least `least`. */
export function roundStep(least: number): number {
  const power = 10 ** Math.floor(Math.log10(Math.max(least, 1)));
  return power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
}
