import { readFileSync } from 'node:fs';
import { OperatorError } from './operator-error.ts';

/** Reads a file that an operator wrote. Windows editors save with a byte order mark, and PowerShell in UTF-16. */
export function readText(file: string, what: string): string {
  try {
    const bytes = readFileSync(file);
    const mark = bytes.subarray(0, 2).toString('hex');
    return new TextDecoder({ fffe: 'utf-16le', feff: 'utf-16be' }[mark] ?? 'utf-8').decode(bytes);
  } catch (cause) {
    throw new OperatorError(`Cannot read ${what} ${file}: ${(cause as Error).message}`, { cause });
  }
}
