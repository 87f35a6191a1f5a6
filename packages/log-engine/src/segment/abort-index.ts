import type { Disk } from '../disk/disk.ts';
import { readInt64, writeInt64 } from '../records/batch-header.ts';
import { IndexFile } from './index-file.ts';
import { DAMAGED, type SavedIndex } from './index-pages.ts';

/** An entry is that of Kafka's `.txnindex`: a version of two bytes, and four int64. */
const ENTRY_VERSION = 0;
const PRODUCER_ID_AT = 2;
const FIRST_OFFSET_AT = 10;
const LAST_OFFSET_AT = 18;
const LAST_STABLE_OFFSET_AT = 26;
const ENTRY_BYTES = 34;

/** In the place of a producer id: damage may have taken a marker, so nobody knows how these offsets ended. */
export const UNKNOWN_OUTCOME = -1;

export interface AbortEntry {
  readonly producerId: number;
  readonly firstOffset: number;
  /** The marker's offset. */
  readonly lastOffset: number;
  /** No transaction that ends later has records below this offset, so a search for those can stop here. */
  readonly lastStableOffset: number;
}

const newEntry = Buffer.alloc(ENTRY_BYTES);

/** The transactions that the markers of one segment abort, in the order of those markers. */
export class AbortIndex {
  readonly file: IndexFile;
  /** While the index is being rebuilt, the entries that it has gained since that began. */
  missed: AbortEntry[] | undefined;

  constructor(saved?: SavedIndex) {
    this.file = new IndexFile(ENTRY_BYTES, saved);
  }

  add(entry: AbortEntry): void {
    newEntry.writeInt16BE(ENTRY_VERSION);
    writeInt64(newEntry, PRODUCER_ID_AT, entry.producerId);
    writeInt64(newEntry, FIRST_OFFSET_AT, entry.firstOffset);
    writeInt64(newEntry, LAST_OFFSET_AT, entry.lastOffset);
    writeInt64(newEntry, LAST_STABLE_OFFSET_AT, entry.lastStableOffset);
    this.file.appendBytes(newEntry);
    this.missed?.push(entry);
  }

  /** Visits the entries that end at `fromOffset` or later. Resolves with false if the visitor returned that. */
  async visitFrom(
    fromOffset: number,
    disk: Disk,
    path: string,
    visit: (entry: AbortEntry) => boolean,
  ): Promise<boolean | typeof DAMAGED> {
    let offset = fromOffset;
    const endsEarlier = (entries: Buffer, at: number): boolean =>
      readInt64(entries, at + LAST_OFFSET_AT) < offset;
    for (;;) {
      const entries = await this.file.findAfter(endsEarlier, disk, path);
      if (entries === DAMAGED) return DAMAGED;
      if (entries.length === 0) return true;
      for (let at = 0; at < entries.length; at += ENTRY_BYTES) {
        const entry = {
          producerId: readInt64(entries, at + PRODUCER_ID_AT),
          firstOffset: readInt64(entries, at + FIRST_OFFSET_AT),
          lastOffset: readInt64(entries, at + LAST_OFFSET_AT),
          lastStableOffset: readInt64(entries, at + LAST_STABLE_OFFSET_AT),
        };
        if (!visit(entry)) return false;
        offset = entry.lastOffset + 1;
      }
    }
  }
}
