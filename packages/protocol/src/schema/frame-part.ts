/**
 * Bytes of a file that are sent without passing through the heap. The log engine's `LogSlice` has this
 * shape. Offsets in the methods count from the start of the region.
 */
export interface FileRegion {
  readonly sizeBytes: number;
  /** An operating-system descriptor that stays open until `release`, or undefined on a simulated disk. */
  readonly fd: number | undefined;
  /** Where the region starts in the file. */
  readonly filePosition: number;
  /** True once the log was cut below the region's end. Its bytes must then not be sent. */
  isTruncated(): boolean;
  /** How many of these bytes, from the first on, are expected to be read without waiting for the disk. */
  cachedBytes(offset: number, sizeBytes: number): number;
  /** Fills `target` from the page cache, or returns false if that would wait for the disk. */
  tryReadInto(target: Buffer, offset: number): boolean;
  /** Fills `target` without making the event loop wait for the disk. */
  readInto(target: Buffer, offset: number): Promise<void>;
  release(): void;
}

/** A piece of an outgoing frame. */
export type FramePart = Buffer | FileRegion;
