import { type Logger, pino } from 'pino';
import { logSink } from './log-sink.ts';

export type { Logger };

export const LOG_LEVELS = ['debug', 'info', 'warn', 'error', 'silent'] as const;
export type LogLevel = (typeof LOG_LEVELS)[number];

/** One JSON object a line on standard error, which leaves standard output to the command's own results. */
export function createLogger({ level }: { readonly level: LogLevel }): Logger {
  const options = { level, base: null, formatters: { level: (label: string) => ({ level: label }) } };
  return pino(options, logSink);
}
