import type { DiskFile } from '../disk/disk.ts';
import { LogDamagedError } from '../errors.ts';
import type { LogSlice } from '../log/log.ts';
import type { PooledFile } from '../store/open-files.ts';

/** The kernel reads ahead and evicts in runs, so one byte speaks for this many. */
const SAMPLE_STRIDE_BYTES = 128 * 1024;
const sample = Buffer.alloc(1);

/** A segment's future truncations, as a list that grows at its end. The segment keeps no list of slices. */
export interface NextCut {
  made?: { readonly position: number; readonly next: NextCut };
}

export interface SliceSource {
  readonly file: PooledFile;
  readonly nextCut: NextCut;
  isRecent(position: number): boolean;
}

export class SegmentSlice implements LogSlice {
  readonly filePosition: number;
  readonly sizeBytes: number;
  readonly reachesLimit: boolean;
  readonly #source: SliceSource;
  readonly #nextCut: NextCut;
  #file: DiskFile | undefined;

  constructor(source: SliceSource, filePosition: number, sizeBytes: number, reachesLimit: boolean) {
    this.filePosition = filePosition;
    this.sizeBytes = sizeBytes;
    this.reachesLimit = reachesLimit;
    this.#source = source;
    this.#nextCut = source.nextCut;
    this.#file = source.file.pin();
  }

  get fd(): number | undefined {
    return this.#pinned(0, 0).fd;
  }

  isTruncated(): boolean {
    for (let cut = this.#nextCut.made; cut; cut = cut.next.made) {
      if (cut.position < this.filePosition + this.sizeBytes) return true;
    }
    return false;
  }

  cachedBytes(offset: number, sizeBytes: number): number {
    const file = this.#pinned(offset, sizeBytes);
    const start = this.filePosition + offset;
    if (sizeBytes === 0 || this.#source.isRecent(start)) return sizeBytes;
    for (let at = 0; ; at += SAMPLE_STRIDE_BYTES) {
      const isLast = at >= sizeBytes - 1;
      if (!file.tryRead(sample, start + (isLast ? sizeBytes - 1 : at), false))
        return Math.max(0, at - SAMPLE_STRIDE_BYTES);
      if (isLast) return sizeBytes;
    }
  }

  tryReadInto(target: Buffer, offset: number): boolean {
    const file = this.#pinned(offset, target.length);
    const position = this.filePosition + offset;
    return !this.isTruncated() && file.tryRead(target, position, this.#source.isRecent(position));
  }

  async readInto(target: Buffer, offset: number): Promise<void> {
    this.#pinned(offset, target.length);
    const position = this.filePosition + offset;
    const { file } = this.#source;
    // A pin of its own, because the slice may be released while a thread still uses the descriptor.
    const readBytes = await file.whilePinned((pinned) => pinned.read(target, position));
    if (this.isTruncated()) {
      throw Object.assign(new Error(`${file.path} was truncated during a read`), { code: 'LOG_TRUNCATED' });
    }
    if (readBytes < target.length) throw new LogDamagedError(file.path, position + readBytes);
  }

  release(): void {
    if (!this.#file) return;
    this.#file = undefined;
    this.#source.file.unpin();
  }

  #pinned(offset: number, sizeBytes: number): DiskFile {
    if (!this.#file) throw new Error('A log slice was used after its release');
    if (offset < 0 || offset + sizeBytes > this.sizeBytes) {
      throw new RangeError(
        `Bytes ${offset} to ${offset + sizeBytes} are outside a slice of ${this.sizeBytes}`,
      );
    }
    return this.#file;
  }
}
