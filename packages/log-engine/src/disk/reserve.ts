import { createHash } from 'node:crypto';
import type { Disk, DiskFile } from './disk.ts';

/** Larger than what file systems compress in one piece. */
const BLOCK_BYTES = 256 * 1024;
/** Freed beside a write's own size, for the rounding to blocks and what the file system needs for itself. */
const SLACK_SHARE = 1 / 512;

/**
 * A file that only takes up room, so that there is some to give when something else has filled the disk.
 * Its content means nothing. It is given up a little at a time, since whatever filled the disk may take
 * any room that is left over.
 */
export class Reserve {
  readonly #disk: Disk;
  readonly #path: string;
  readonly #wholeBytes: number;
  #sizeBytes: number;

  static async open(disk: Disk, path: string, wholeBytes: number): Promise<Reserve> {
    return new Reserve(disk, path, wholeBytes, wholeBytes > 0 ? ((await disk.sizeOf(path)) ?? 0) : 0);
  }

  private constructor(disk: Disk, path: string, wholeBytes: number, sizeBytes: number) {
    this.#disk = disk;
    this.#path = path;
    this.#wholeBytes = wholeBytes;
    this.#sizeBytes = sizeBytes;
  }

  /** How much `release` can free while it keeps this share of the whole. */
  availableBytes(keptShare: number): number {
    return Math.max(0, this.#sizeBytes - Math.ceil(keptShare * this.#wholeBytes));
  }

  /** Frees room for a write, but keeps a share of the whole for more urgent ones. False if it freed nothing. */
  release(neededBytes: number, keptShare: number): boolean {
    const slackBytes = Math.ceil(SLACK_SHARE * this.#wholeBytes);
    const freedBytes = Math.min(neededBytes + slackBytes, this.availableBytes(keptShare));
    if (freedBytes === 0) return false;
    this.#sizeBytes -= freedBytes;
    this.#withFile((file) => file.truncateSync(this.#sizeBytes));
    return true;
  }

  /** Makes it whole again, if that takes no more than `roomBytes`. An operator may have deleted the file. */
  async refill(roomBytes: number): Promise<void> {
    if (this.#wholeBytes === 0) return;
    const fileBytes = (await this.#disk.sizeOf(this.#path)) ?? 0;
    this.#sizeBytes = Math.min(this.#sizeBytes, fileBytes);
    const missingBytes = this.#wholeBytes - this.#sizeBytes;
    if (missingBytes <= 0 || missingBytes > roomBytes) return;
    // Zeros would take no room on a file system that compresses. No sync is needed: room is taken by the write.
    const noise = createHash('shake128', { outputLength: BLOCK_BYTES }).digest();
    this.#withFile((file) => {
      while (this.#sizeBytes < this.#wholeBytes) {
        const block = noise.subarray(0, this.#wholeBytes - this.#sizeBytes);
        file.write(block, this.#sizeBytes);
        this.#sizeBytes += block.length;
      }
    });
  }

  #withFile(use: (file: DiskFile) => void): void {
    const file = this.#disk.open(this.#path, 'create');
    try {
      use(file);
    } finally {
      file.closeSync();
    }
  }
}
