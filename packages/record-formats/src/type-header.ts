import type { ConsumerHeader } from '@highwater/client';

/**
 * The bytes `42` could have been posted as a number or as a string, and `{}` as an object or as a string.
 * Reads take the first as a string and the second as an object; this header marks the other cases.
 */
export const TYPE_HEADER = 'highwater.type';

export const JSON_TYPE = { key: TYPE_HEADER, value: Buffer.from('json') } as const;
export const STRING_TYPE = { key: TYPE_HEADER, value: Buffer.from('string') } as const;

export type ValueType = 'json' | 'string';

/** Undefined for any other header, including one of this name whose value the gateway would not write. */
export function typeIn({ key, value }: ConsumerHeader): ValueType | undefined {
  if (key !== TYPE_HEADER || value === null) return undefined;
  if (value.equals(JSON_TYPE.value)) return 'json';
  return value.equals(STRING_TYPE.value) ? 'string' : undefined;
}
