/** The flags that `produce` and `consume` share. */
import type { Option } from 'commander';
import { targetFlag, wholeNumber } from '../flags.ts';

export const partitionNumber = wholeNumber(0, 2 ** 31 - 1);

export function keySeparatorFlag(description: string): Option {
  return targetFlag('--key-separator <text>', `${description}; \\t is a tab`, (text) => {
    if (/^[^\r\n]+$/.test(text)) return text.replaceAll('\\t', '\t');
    throw new RangeError('Expected some text without a line break');
  });
}
