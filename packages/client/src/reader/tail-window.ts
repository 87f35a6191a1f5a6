import { KafkaError } from '../errors.ts';
import { decodeBatch, positionAfterBatch } from '../fetch/decode-batch.ts';
import type { ConsumerRecord, Position, TopicPartition } from '../types.ts';

/** About what the objects around a batch, a record or a header take. */
const OBJECT_BYTES = 256;

type Decoded = ConsumerRecord[] | KafkaError;

interface Entry {
  readonly window: TailWindow;
  readonly batch: Buffer;
  /** The position that the batch was fetched from, and the one after it. */
  readonly from: Position;
  readonly to: Position;
  readonly fetchedAtMs: number;
  sizeBytes: number;
  decoded: Promise<Decoded> | undefined;
}

/** The latest batches of one partition, with no gap between them. */
export class TailWindow {
  readonly partition: TopicPartition;
  /** Oldest first. Only `TailMemory` changes them. */
  readonly entries: Entry[] = [];
  end: Position;

  constructor(partition: TopicPartition, end: Position) {
    this.partition = partition;
    this.end = end;
  }

  /**
   * What a fetch from `position` would bring: nothing at the end, and else at least one batch. Undefined if
   * the position is outside the window, or its epoch suggests another history. Only a broker can judge those.
   */
  batchesFrom(position: Position, maxBytes: number): Buffer[] | undefined {
    if (position.offset >= this.end.offset) return continues(position, this.end) ? [] : undefined;
    const first = this.entries.findLastIndex(({ from }) => from.offset <= position.offset);
    const entry = this.entries[first];
    if (entry === undefined) return undefined;
    const { leaderEpoch } = position.offset === entry.from.offset ? entry.from : entry.to;
    if (!continues(position, { offset: position.offset, leaderEpoch })) return undefined;

    const batches = [entry.batch];
    // The first batch does not count, since the reader may have had most of it.
    for (let index = first + 1, sizeBytes = 0; sizeBytes < maxBytes; index++) {
      const batch = this.entries[index]?.batch;
      if (batch === undefined) break;
      batches.push(batch);
      sizeBytes += batch.length;
    }
    return batches;
  }
}

function continues(position: Position, known: Position): boolean {
  return (
    position.offset === known.offset && (position.leaderEpoch ?? known.leaderEpoch) === known.leaderEpoch
  );
}

/** Holds all windows to one budget, by dropping the oldest batch of any, and decodes each batch only once. */
export class TailMemory {
  readonly #maxBytes: number;
  /** Oldest first. */
  readonly #kept = new Set<Entry>();
  /** Outlives `#kept`: reads that were handed a batch share its decoding even if it has been dropped since. */
  readonly #byBatch = new WeakMap<Buffer, Entry>();
  #sizeBytes = 0;

  constructor(maxBytes: number) {
    this.#maxBytes = maxBytes;
  }

  append(window: TailWindow, batch: Buffer, nowMs: number): void {
    const from = window.end;
    const to = (window.end = positionAfterBatch(batch));
    const entry: Entry = { window, batch, from, to, fetchedAtMs: nowMs, sizeBytes: 0, decoded: undefined };
    window.entries.push(entry);
    this.#kept.add(entry);
    this.#byBatch.set(batch, entry);
    this.#charge(entry, batch.length + OBJECT_BYTES);
  }

  /** Like `decodeBatch`. For a batch of a window, all callers get the same record objects. */
  decode(batch: Buffer, from: TopicPartition & { readonly offset: number }): Promise<Decoded> {
    const entry = this.#byBatch.get(batch);
    if (entry === undefined) return decodeBatch(batch, from);
    entry.decoded ??= this.#decode(entry);
    if (from.offset <= entry.from.offset) return entry.decoded;
    return entry.decoded.then((all) =>
      all instanceof KafkaError ? all : all.filter(({ offset }) => offset >= from.offset),
    );
  }

  dropOlderThan(timeMs: number): void {
    this.#dropWhile((oldest) => oldest.fetchedAtMs < timeMs);
  }

  dropAll(window: TailWindow): void {
    for (const entry of window.entries.splice(0)) this.#forget(entry);
  }

  async #decode(entry: Entry): Promise<Decoded> {
    const decoded = await decodeBatch(entry.batch, { ...entry.window.partition, offset: entry.from.offset });
    if (decoded instanceof KafkaError) return decoded;
    // Counts an uncompressed batch's bytes a second time, which errs on the safe side.
    let sizeBytes = 0;
    for (const { key, value, headers } of decoded) {
      sizeBytes += OBJECT_BYTES + (key?.length ?? 0) + (value?.length ?? 0);
      for (const header of headers)
        sizeBytes += OBJECT_BYTES + header.key.length + (header.value?.length ?? 0);
    }
    this.#charge(entry, sizeBytes);
    return decoded;
  }

  #charge(entry: Entry, sizeBytes: number): void {
    if (!this.#kept.has(entry)) return;
    entry.sizeBytes += sizeBytes;
    this.#sizeBytes += sizeBytes;
    this.#dropWhile(() => this.#sizeBytes > this.#maxBytes);
  }

  #dropWhile(mustGo: (oldest: Entry) => boolean): void {
    for (const oldest of this.#kept) {
      if (!mustGo(oldest)) return;
      oldest.window.entries.shift();
      this.#forget(oldest);
    }
  }

  #forget(entry: Entry): void {
    this.#kept.delete(entry);
    this.#sizeBytes -= entry.sizeBytes;
  }
}
