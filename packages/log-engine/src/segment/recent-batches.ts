const MAX_BATCHES = 256;
const GENERATION_MS = 5_000;
const MAX_RECENT_BYTES = 64 * 2 ** 20;

/** Where a batch lies, and the base offset that it must have, whatever its header says. */
export interface BatchStart {
  readonly position: number;
  readonly firstOffset: number;
}

export interface BatchLocation extends BatchStart {
  readonly endPosition: number;
  readonly lastOffset: number;
}

/** Where a segment's latest batches lie, so that a reader near the end needs neither index nor file. */
export class RecentBatches {
  #lastOffsets: number[] = [];
  #endPositions: number[] = [];
  #firstOffset = 0;
  #firstPosition = 0;
  /** Bytes from `#recentPosition` on were written in this generation or the one before. */
  #recentPosition = Infinity;
  #generationPosition = Infinity;
  #generationStartMs = -Infinity;
  lastWriteMs = -Infinity;

  /** Called before each write, with the base offset and the position of its first batch. */
  startWrite(firstOffset: number, position: number, monotonicMs: number): void {
    this.lastWriteMs = monotonicMs;
    if (this.#lastOffsets.length === 0) {
      this.#firstOffset = firstOffset;
      this.#firstPosition = position;
    }
    const ageMs = monotonicMs - this.#generationStartMs;
    if (ageMs < GENERATION_MS) return;
    this.#recentPosition = ageMs < 2 * GENERATION_MS ? this.#generationPosition : position;
    this.#generationPosition = position;
    this.#generationStartMs = monotonicMs;
  }

  add(lastOffset: number, endPosition: number): void {
    if (this.#lastOffsets.length === MAX_BATCHES) {
      this.#firstOffset = (this.#lastOffsets.splice(0, MAX_BATCHES / 2).pop() ?? 0) + 1;
      this.#firstPosition = this.#endPositions.splice(0, MAX_BATCHES / 2).pop() ?? 0;
    }
    this.#lastOffsets.push(lastOffset);
    this.#endPositions.push(endPosition);
  }

  /** Frees the list of batches, once the segment takes no more writes. */
  forgetLocations(): void {
    this.#lastOffsets = [];
    this.#endPositions = [];
  }

  /** As `Segment.seek`, or undefined if the answer is not among the recent batches. */
  seek(offset: number, maxEndPosition: number): BatchLocation | undefined {
    if (offset < this.#firstOffset || maxEndPosition < this.#firstPosition) return undefined;
    let found: BatchLocation | undefined;
    for (let low = 0, high = this.#lastOffsets.length; low < high;) {
      const middle = (low + high) >>> 1;
      const lastOffset = this.#lastOffsets[middle] ?? 0;
      const endPosition = this.#endPositions[middle] ?? 0;
      if (lastOffset < offset && endPosition <= maxEndPosition) {
        low = middle + 1;
      } else {
        const position = middle === 0 ? this.#firstPosition : (this.#endPositions[middle - 1] ?? 0);
        const firstOffset = middle === 0 ? this.#firstOffset : (this.#lastOffsets[middle - 1] ?? 0) + 1;
        found = { position, firstOffset, endPosition, lastOffset };
        high = middle;
      }
    }
    return found;
  }

  /** The position from which the bytes are so new that they can be taken to be in the page cache. */
  recentPosition(segmentBytes: number, monotonicMs: number): number {
    if (monotonicMs - this.#generationStartMs >= 2 * GENERATION_MS) return Infinity;
    return Math.max(this.#recentPosition, segmentBytes - MAX_RECENT_BYTES);
  }
}
