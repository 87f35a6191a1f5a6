import { readFileSync } from 'node:fs';
import { getBOMEncoding, TextDecoder } from '@exodus/bytes/encoding.js';
import { OperatorError } from './operator-error.ts';

export type Decoder = InstanceType<typeof TextDecoder>;

/**
 * The decoder for text that begins with `start`. As in browsers, a byte order mark overrules `charset`, and is dropped.
 * Throws a `RangeError` for an unknown charset. If `fatal`, invalid bytes make it throw, and otherwise become U+FFFD.
 */
export function decoderFor(start: Uint8Array, charset: string, { fatal = true } = {}): Decoder {
  return new TextDecoder(getBOMEncoding(start) ?? charset, { fatal });
}

/** Reads a file that an operator wrote. Windows editors save with a byte order mark, and PowerShell in UTF-16. */
export function readText(file: string, what: string): string {
  try {
    const bytes = readFileSync(file);
    return decoderFor(bytes, 'utf-8', { fatal: false }).decode(bytes);
  } catch (cause) {
    throw new OperatorError(`Cannot read ${what} ${file}: ${(cause as Error).message}`, { cause });
  }
}
