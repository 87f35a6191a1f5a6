/** Kafka's older spellings for some of a broker's defaults. As there, they are given only at start. */
import { int, INT_MIN, type Setting } from './setting.ts';

const MINUTE_MS = 60_000;
const HOUR_MS = 60 * MINUTE_MS;

function coarse(
  name: string,
  defaultValue: number | '',
  min: number,
  unitMs: number,
  msName: string,
): Setting<number> & { readonly unitMs: number; readonly msName: string } {
  return { ...int(name, defaultValue, min, `Gives ${msName}, unless a finer unit is set.`), unitMs, msName };
}

/** The finer unit comes first. */
export const COARSE_BROKER_SETTINGS = [
  coarse('log.retention.minutes', '', INT_MIN, MINUTE_MS, 'log.retention.ms'),
  coarse('log.retention.hours', 168, INT_MIN, HOUR_MS, 'log.retention.ms'),
  coarse('log.roll.hours', 168, 1, HOUR_MS, 'log.roll.ms'),
  coarse('log.roll.jitter.hours', 0, 0, HOUR_MS, 'log.roll.jitter.ms'),
];

/** A broker's checked settings, with those that were given only in minutes or hours added in milliseconds. */
export function withMilliseconds(settings: ReadonlyMap<string, string>): ReadonlyMap<string, string> {
  let result = settings;
  for (const { name, unitMs, msName } of COARSE_BROKER_SETTINGS) {
    const text = settings.get(name);
    if (text !== undefined && !result.has(msName))
      result = new Map([...result, [msName, String(Math.max(Number(text) * unitMs, -1))]]);
  }
  return result;
}
