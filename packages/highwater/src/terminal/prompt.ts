import { createInterface } from 'node:readline';
import { Writable } from 'node:stream';
import { printable, writeError } from './output.ts';

/** Asks on standard error, and reads a line from the terminal on standard input without showing it. */
export function askHidden(question: string): Promise<string> {
  const nowhere = new Writable({ write: (_chunk, _encoding, done) => done() });
  const reader = createInterface({ input: process.stdin, output: nowhere, terminal: true, historySize: 0 });
  // Only now has the terminal stopped echoing.
  writeError(printable(question));
  return new Promise((resolve) => {
    let answer = '';
    reader.once('line', (line) => {
      answer = line;
      reader.close();
    });
    reader.once('SIGINT', () => {
      reader.close();
      process.kill(process.pid, 'SIGINT');
    });
    reader.once('close', () => {
      writeError('\n');
      resolve(answer);
    });
  });
}
