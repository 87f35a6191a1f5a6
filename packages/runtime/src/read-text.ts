import { isUtf8 } from 'node:buffer';
import { readFileSync } from 'node:fs';
import { OperatorError } from './operator-error.ts';

/**
 * Reads a file that an operator wrote. Windows editors save with a byte order mark, and PowerShell in UTF-16.
 * A file that has no mark and is not UTF-8 is read as `otherEncoding`.
 */
export function readText(file: string, what: string, otherEncoding = 'utf-8'): string {
  try {
    const bytes = readFileSync(file);
    const mark = bytes.subarray(0, 2).toString('hex');
    return new TextDecoder(
      { fffe: 'utf-16le', feff: 'utf-16be' }[mark] ?? (isUtf8(bytes) ? 'utf-8' : otherEncoding),
    ).decode(bytes);
  } catch (cause) {
    throw new OperatorError(`Cannot read ${what} ${file}: ${(cause as Error).message}`, { cause });
  }
}
