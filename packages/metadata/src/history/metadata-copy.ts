import { Mutex } from '@highwater/runtime/core';
import { ClusterState, type ClusterView, snapshotOf } from '../state/cluster-state.ts';
import {
  decodeItem,
  EMPTY_POSITION,
  type Entry,
  follows,
  type Item,
  makeSnapshot,
  MetadataFormatError,
  type Position,
  samePosition,
  type Snapshot,
} from './item.ts';
import type { Summary } from './summary.ts';

/** Durable storage for a list of values. The log engine's `Journal` has this shape. */
export interface Journal {
  read(): AsyncIterable<Buffer>;
  /** Resolves once the values are synced to disk. */
  append(values: readonly Buffer[]): Promise<void>;
  /** Appends a value that makes all before it obsolete. */
  restart(value: Buffer): Promise<void>;
}

/** A history is cut back to a snapshot once the entries since the last one pass either bound. */
const MAX_HISTORY_ENTRIES = 1_000;
const MAX_HISTORY_BYTES = 16 * 1024 * 1024;

export function isHistoryLong(entryCount: number, sizeBytes: number): boolean {
  return entryCount > MAX_HISTORY_ENTRIES || sizeBytes > MAX_HISTORY_BYTES;
}

type RecentEntry = Pick<Entry, 'position' | 'previousHash' | 'bytes'>;

/**
 * A node's own copy of the metadata log, and the state that it replays to. The state never shows a change
 * before that change is on disk, so nothing a node has acted on can be lost by its crash.
 */
export class MetadataCopy {
  readonly #journal: Journal;
  readonly #state = new ClusterState();
  readonly #listeners = new Set<(item: Item) => void>();
  readonly #appends = new Mutex();
  /** Once it has failed, so does every later one. */
  #lastAppend: Promise<boolean> | undefined;
  #position = EMPTY_POSITION;
  /** The entries that lead up to `position`, for other nodes to catch up from. */
  #recent: RecentEntry[] = [];
  #recentBytes = 0;
  #journalEntryCount = 0;
  #journalBytes = 0;

  static async open(journal: Journal): Promise<MetadataCopy> {
    const copy = new MetadataCopy(journal);
    for await (const bytes of journal.read()) {
      const item = decodeItem(bytes);
      if (!follows(item, copy.#position)) {
        throw new MetadataFormatError(`The metadata log has a gap before version ${item.position.version}`);
      }
      copy.#apply(item);
    }
    return copy;
  }

  private constructor(journal: Journal) {
    this.#journal = journal;
  }

  get cluster(): ClusterView {
    return this.#state;
  }

  get position(): Position {
    return this.#position;
  }

  get summary(): Summary {
    const { clusterId, isBlank, security } = this.#state;
    return { clusterId, isBlank, isAuthenticationOn: security.isAuthenticationOn, position: this.#position };
  }

  /** `listener` runs right after each item is applied. Returns the function that unsubscribes it. */
  subscribe(listener: (item: Item) => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  snapshot(): Snapshot {
    return makeSnapshot(this.#position, snapshotOf(this.#state));
  }

  /** What takes another copy from `position` to ours: the entries since, or else a snapshot. */
  itemsAfter(position: Position): Buffer[] {
    if (samePosition(position, this.#position)) return [];
    const index = this.#indexAfter(position);
    if (this.#recent[index]?.previousHash !== position.hash) return [this.snapshot().bytes];
    return this.#recent.slice(index).map(({ bytes }) => bytes);
  }

  /** True if `position` is known not to lie on our history. One older than our recent entries is not known. */
  isForked(position: Position): boolean {
    if (position.version >= this.#position.version) return !samePosition(position, this.#position);
    const next = this.#recent[this.#indexAfter(position)];
    return next !== undefined && next.previousHash !== position.hash;
  }

  /**
   * Syncs items to disk, then applies them. Returns false, and changes nothing, unless they continue the
   * history. Only the first may be a snapshot.
   */
  append(items: readonly Item[]): Promise<boolean> {
    return this.#appends.run(async () => {
      await this.#lastAppend;
      return (this.#lastAppend = this.#append(items));
    });
  }

  async #append(items: readonly Item[]): Promise<boolean> {
    const fits = items.every((item, index) => {
      const previous = items[index - 1];
      return previous === undefined
        ? follows(item, this.#position)
        : item.kind === 'entry' && follows(item, previous.position);
    });
    if (!fits) return false;
    const entries = items.filter((item) => item.kind === 'entry');
    if (items[0]?.kind === 'snapshot') await this.#journal.restart(items[0].bytes);
    if (entries.length > 0) await this.#journal.append(entries.map(({ bytes }) => bytes));
    for (const item of items) {
      this.#apply(item);
      for (const listener of [...this.#listeners]) listener(item);
    }
    if (isHistoryLong(this.#journalEntryCount, this.#journalBytes)) {
      this.#journalEntryCount = this.#journalBytes = 0;
      await this.#journal.restart(this.snapshot().bytes);
    }
    return true;
  }

  #indexAfter(position: Position): number {
    return this.#recent.length - (this.#position.version - position.version);
  }

  #apply(item: Item): void {
    this.#position = item.position;
    if (item.kind === 'snapshot') {
      this.#state.replaceWith(item.change);
      this.#recent = [];
      this.#recentBytes = this.#journalEntryCount = this.#journalBytes = 0;
      return;
    }
    const { position, previousHash, bytes } = item;
    this.#state.apply(item.change);
    this.#journalEntryCount++;
    this.#journalBytes += bytes.length;
    // Copied, since the bytes may be a small part of a large frame.
    this.#recent.push({ position, previousHash, bytes: Buffer.from(bytes) });
    this.#recentBytes += bytes.length;
    while (isHistoryLong(this.#recent.length, this.#recentBytes)) {
      this.#recentBytes -= this.#recent.shift()?.bytes.length ?? 0;
    }
  }
}
