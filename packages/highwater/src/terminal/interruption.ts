import { constants } from 'node:os';

/** Lets a command finish what it has in hand at Ctrl-C or SIGTERM. A second signal tells it to hurry. */
export class Interruption {
  /** What a shell reports for a process that the signal ended. 0 until there is one. */
  exitCode = 0;

  constructor(onFirst: () => void, onLater: () => void) {
    for (const name of ['SIGINT', 'SIGTERM'] as const) {
      process.on(name, () => {
        const isFirst = this.exitCode === 0;
        this.exitCode = 128 + constants.signals[name];
        (isFirst ? onFirst : onLater)();
      });
    }
  }
}
