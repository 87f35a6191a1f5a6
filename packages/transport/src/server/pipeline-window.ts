/** About how long a request may wait behind those that started before it. */
const TARGET_WAIT_MS = 1_000;
/** Small requests overlap from the start, before anything is known of the speed. */
export const MIN_WINDOW_BYTES = 16 * 1024;
/** More than a follower fetches at once. It bounds the backlog when a fast link suddenly turns slow. */
export const MAX_WINDOW_BYTES = 16 * 1024 * 1024;

/**
 * Bounds the bytes of a connection's requests that have started and wait for their replies, to about as many as
 * were answered in the last second. While replies come quickly, that doubles with every round trip. When
 * replication is slow it falls to one request at a time, as in Kafka, and the rest wait unread in the socket.
 * A fixed bound would either slow a fast cluster, or let a slow one append more than its followers can copy
 * before they leave the ISR, after which the producer would send it all again.
 */
export class PipelineWindow {
  #waitingBytes = 0;
  /** The bytes answered up to `#answeredAtMs`, each counting for less the longer ago that was. */
  #answeredBytes = 0;
  #answeredAtMs = -Infinity;

  hasRoom(nowMs: number): boolean {
    return (
      this.#waitingBytes < MIN_WINDOW_BYTES ||
      this.#waitingBytes < Math.min(this.#recentBytes(nowMs), MAX_WINDOW_BYTES)
    );
  }

  add(sizeBytes: number): void {
    this.#waitingBytes += sizeBytes;
  }

  markAnswered(sizeBytes: number, nowMs: number): void {
    this.#waitingBytes -= sizeBytes;
    this.#answeredBytes = this.#recentBytes(nowMs) + sizeBytes;
    this.#answeredAtMs = nowMs;
  }

  #recentBytes(nowMs: number): number {
    return this.#answeredBytes * Math.exp((this.#answeredAtMs - nowMs) / TARGET_WAIT_MS);
  }
}
