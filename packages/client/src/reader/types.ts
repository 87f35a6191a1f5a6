import type { ReadProblem } from '../fetch/fetcher.ts';
import type { ConsumerRecord, Position } from '../types.ts';

export interface PartitionPosition extends Position {
  readonly partition: number;
}

export interface ReadRequest {
  readonly topic: string;
  /** The topic id that the positions belong to. Default: whichever topic has the name now. */
  readonly topicId?: string | undefined;
  /** Earlier partitions are served first, so rotate them between reads to starve none. */
  readonly partitions: readonly PartitionPosition[];
  /** Bounds keys, values and headers in all, after decompression. A larger first record comes alone. */
  readonly maxBytes: number;
  /** Default 1,000,000. */
  readonly maxRecords?: number | undefined;
  /** How long to wait if no partition has a record. */
  readonly waitMs: number;
  /** How much longer than `waitMs` the read may take. Default: the cluster's `requestTimeoutMs`. */
  readonly timeoutMs?: number | undefined;
  /**
   * For a caller that reads on and on. At the end of a partition it then asks no broker, but takes what the
   * shared fetch has brought, so a record that was stored a moment ago may come only with the next read.
   */
  readonly isFollowing?: boolean | undefined;
  /** Makes the read reject with the signal's reason. */
  readonly signal?: AbortSignal | undefined;
}

export type PartitionRead = { readonly partition: number } & (
  | {
      readonly status: 'ok';
      readonly records: readonly ConsumerRecord[];
      /** With `nextLeaderEpoch`, the position to read from next. It can advance without any record. */
      readonly nextOffset: number;
      readonly nextLeaderEpoch: number | undefined;
      /** The last stable offset. Undefined if the read ended before this partition's leader answered. */
      readonly readableOffset: number | undefined;
    }
  | ReadProblem
);

export interface ReadResult {
  readonly topicId: string;
  /** One for each requested partition, in the same order. */
  readonly partitions: readonly PartitionRead[];
}

export interface ReaderOptions {
  /**
   * Fetch connections to one broker. A quarter is kept for fetches that do not wait; reads that find the
   * rest taken poll instead. Default 256.
   */
  readonly maxConnectionsPerBroker?: number;
}
