import type { CallOptions, ClientOptions } from './client-options.ts';

const MAX_INT32 = 2 ** 31 - 1;

export const CLIENT_OPTION_NAMES = [
  'bootstrap',
  'clientId',
  'connectTimeoutMs',
  'requestTimeoutMs',
  'metadataMaxAgeMs',
  'tls',
  'sasl',
  'onRetry',
] as const satisfies readonly (keyof ClientOptions)[];

export function show(value: unknown): string {
  if (typeof value === 'string') return JSON.stringify(value.slice(0, 100));
  if (typeof value === 'function') return 'a function';
  if (typeof value === 'object' && value !== null) return Array.isArray(value) ? 'an array' : 'an object';
  return String(value);
}

/** Refuses a misspelt option, which would otherwise be ignored. */
export function checkNames(owner: string, options: unknown, known: readonly string[]): void {
  if (typeof options !== 'object' || options === null) {
    throw new TypeError(`${owner} needs an object of options, not ${show(options)}`);
  }
  for (const name of Object.keys(options)) {
    if (!known.includes(name)) {
      throw new TypeError(`${owner} has no option ${show(name)}. It takes ${known.join(', ')}`);
    }
  }
}

export function integer(name: string, value: unknown, min: number, max = MAX_INT32): number {
  if (typeof value === 'number' && Number.isInteger(value) && value >= min && value <= max) return value;
  throw new RangeError(`${name} must be a whole number from ${min} to ${max}, not ${show(value)}`);
}

export function nonNegative(name: string, value: unknown): number {
  return integer(name, value, 0, Number.MAX_SAFE_INTEGER);
}

/** Unlike a setting, a wait is often computed from a deadline, so it may have a fraction. */
export function duration(name: string, value: unknown): number {
  return integer(name, typeof value === 'number' ? Math.ceil(value) : value, 0);
}

export function oneOf<const T>(name: string, value: unknown, allowed: readonly T[]): T {
  const match = allowed.find((candidate) => candidate === value);
  if (match !== undefined) return match;
  throw new RangeError(`${name} must be one of ${allowed.map(show).join(', ')}, not ${show(value)}`);
}

export function optionalFunction<T>(name: string, value: T | undefined): T | undefined {
  if (value === undefined || typeof value === 'function') return value;
  throw new TypeError(`${name} must be a function, not ${show(value)}`);
}

export function checkArray(name: string, value: unknown): void {
  if (!Array.isArray(value)) throw new TypeError(`${name} must be an array, not ${show(value)}`);
}

export function timeoutOf(owner: string, options: CallOptions | undefined, defaultMs: number): number {
  if (options === undefined) return defaultMs;
  checkNames(owner, options, ['timeoutMs']);
  return duration('timeoutMs', options.timeoutMs ?? defaultMs);
}
