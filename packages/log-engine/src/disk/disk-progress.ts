import type { Clock } from '@highwater/runtime/core';
import type { Disk } from './disk.ts';
import { callsOfDisk, callsOfFile } from './forward.ts';

/**
 * Watches the calls that change a disk and wait for it, to tell a disk that is busy from one that has stopped.
 * It leaves out `remove`, which for a large log may rightly take minutes.
 */
export class DiskProgress {
  /** The disk to make the calls on. */
  readonly disk: Disk;
  readonly #clock: Clock;
  #pendingCount = 0;
  #progressMs = 0;

  constructor(disk: Disk, clock: Clock) {
    this.#clock = clock;
    this.disk = {
      ...callsOfDisk(disk),
      open: (path, mode) => {
        const file = disk.open(path, mode);
        return {
          ...callsOfFile(file),
          truncate: (sizeBytes) => this.#watch(file.truncate(sizeBytes)),
          sync: () => this.#watch(file.sync()),
        };
      },
      writeFile: (path, bytes) => this.#watch(disk.writeFile(path, bytes)),
      mkdir: (path) => this.#watch(disk.mkdir(path)),
      rename: (from, to) => this.#watch(disk.rename(from, to)),
      syncFolder: (path) => this.#watch(disk.syncFolder(path)),
    };
  }

  /** For how long some call has been under way and none has ended. It is 0 if none is under way. */
  get stalledForMs(): number {
    return this.#pendingCount === 0 ? 0 : this.#clock.monotonicMs() - this.#progressMs;
  }

  /** Returns `call` itself, so that watching it delays nobody. */
  #watch(call: Promise<void>): Promise<void> {
    if (this.#pendingCount++ === 0) this.#progressMs = this.#clock.monotonicMs();
    call.then(this.#onEnded, this.#onEnded);
    return call;
  }

  readonly #onEnded = (): void => {
    this.#pendingCount--;
    this.#progressMs = this.#clock.monotonicMs();
  };
}
