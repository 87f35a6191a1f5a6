import { type Capacity, connectionLimit } from '@highwater/runtime';
import { MAX_BODY_BYTES, MIB } from './limits.ts';

/** About what a record or a header takes on the heap, from its parsing to its line in the answer. */
export const ITEM_BYTES = 384;
/** A connection can hold a head of 64 KiB, its parsed form, and a small page of a stream. */
const CONNECTION_BYTES = 256 * 1024;

/** The bounds that follow from the gateway's memory. docs/reference/limits.md lists them. */
export interface Bounds {
  readonly maxConnections: number;
  /** For a body as sent and decompressed, and for the records of a page. Parsing takes a few times that. */
  readonly maxBodyBytes: number;
  /** The records and headers of one body, together. */
  readonly maxItems: number;
  /** What requests and answers in progress hold together, by their size, so that large ones cannot crowd out others. */
  readonly smallPoolBytes: number;
  readonly mediumPoolBytes: number;
  readonly largePoolBytes: number;
  /** The larger pages that all streams have read and not yet sent. */
  readonly streamPoolBytes: number;
  /** Each fetch can have a page on its way, which no pool counts until it has arrived. */
  readonly maxFetchesPerBroker: number;
}

export function boundsFor(capacity: Capacity): Bounds {
  const share = (divisor: number, maxMib: number): number =>
    Math.min(Math.floor(capacity.memoryBytes / divisor / MIB), maxMib) * MIB;
  return {
    maxConnections: connectionLimit(capacity, CONNECTION_BYTES, 50_000),
    maxBodyBytes: share(32, MAX_BODY_BYTES / MIB),
    maxItems: Math.min(Math.floor(capacity.memoryBytes / 4096), 4_000_000),
    smallPoolBytes: share(32, 128),
    mediumPoolBytes: share(16, 256),
    largePoolBytes: share(16, 1024),
    streamPoolBytes: share(32, 128),
    maxFetchesPerBroker: share(16, 256) / MIB,
  };
}
