import type { OffsetQuery } from '@highwater/client';
import { quote } from './quote.ts';

const ISO_TIME =
  /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d)(?::(\d\d)(?:[.,](\d+))?)?(?:Z|([+-]\d\d)(?::?(\d\d))?))?$/i;

export const TIME_ADVICE =
  'Give whole milliseconds since 1970, or an ISO 8601 time with its zone, such as 2026-01-31T09:30:00Z';

/**
 * Converts an ISO 8601 time to epoch milliseconds. A date alone means its midnight in UTC.
 * Returns undefined for a time with no zone, which could only be guessed at, for a day that the
 * calendar lacks, and for a time before 1970, which Kafka cannot store.
 */
export function parseIsoTime(text: string): number | undefined {
  const match = ISO_TIME.exec(text);
  if (match === null) return undefined;
  const [, date = '', clock = '00:00', seconds = '00', fraction = '', zoneHours = '+00', zoneMinutes = '00'] =
    match;
  const millis = fraction.padEnd(3, '0').slice(0, 3);
  const timeMs = Date.parse(`${date}T${clock}:${seconds}.${millis}${zoneHours}:${zoneMinutes}`);
  if (!(timeMs >= 0)) return undefined;
  // Date.parse turns 30 February into a day in March.
  return new Date(date).toISOString().startsWith(date) ? timeMs : undefined;
}

/** As milliseconds, this is in March 1973. As seconds, it is past the year 5000. */
const MIN_PLAUSIBLE_MS = 1e11;
/** September 2001 in each of the finer units. As milliseconds, these are past the year 30000. */
const MIN_MICROSECONDS = 1e15;
const MIN_NANOSECONDS = 1e18;

/** For a number that was given as epoch milliseconds and evidently is not: what it is, and what to do about it. */
export function describeWrongUnit(time: number): string | undefined {
  if (time >= MIN_NANOSECONDS)
    return 'looks like nanoseconds. Divide it by 1000000 to give whole milliseconds';
  if (time >= MIN_MICROSECONDS)
    return 'looks like microseconds. Divide it by 1000 to give whole milliseconds';
  if (!(time >= 0 && time < MIN_PLAUSIBLE_MS)) return undefined;
  return (
    'looks like seconds. Multiply it by 1000 to give whole milliseconds. ' +
    'For a time before March 1973, give ISO 8601, such as 1970-01-02T00:00:00Z'
  );
}

export class TimeError extends Error {
  override readonly name = 'TimeError';
}

/** Reads "earliest", "latest" or a time. Throws a `TimeError` that calls the value `name`. */
export function parseOffsetQuery(from: string | number, name: string): OffsetQuery {
  if (from === 'earliest' || from === 'latest') return from;
  // In a query, the "+" of a zone arrives as a space unless it was escaped.
  const text = String(from).replace(/(:\d\d(?:[.,]\d+)?) (?=\d\d(?::?\d\d)?$)/, '$1+');
  // Fewer digits are far more likely an offset or a year.
  const wrongUnit = /^\d{9,}(\.\d+)?$/.test(text) ? describeWrongUnit(Number(text)) : undefined;
  if (wrongUnit !== undefined) throw new TimeError(`"${name}" is ${quote(text)}, which ${wrongUnit}.`);
  const timestamp = /^\d{12,15}$/.test(text) ? Number(text) : parseIsoTime(text);
  if (timestamp !== undefined) return { timestamp };
  throw new TimeError(
    `"${name}" is ${quote(String(from))}, which is not "earliest", "latest" or a time. ${TIME_ADVICE}.`,
  );
}
