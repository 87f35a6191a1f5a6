/** The records that every client sends, and the check that exactly those were stored. */
import { createHash } from 'node:crypto';

export const RECORD_BYTES = 100;
/** A value is its sequence number in the run, and then one of this many bodies. */
const BODIES = 1000;
const SEQUENCE_BYTES = 4;

export interface BenchRecord {
  readonly value: Buffer;
}

const bodies = Array.from({ length: BODIES }, (_, index) =>
  createHash('shake256', { outputLength: RECORD_BYTES }).update(String(index)).digest(),
);

/** The records of one call. They are numbered anew for each, so that making them costs next to nothing. */
export class CallRecords {
  readonly records: BenchRecord[];
  readonly #view: DataView;

  constructor(count: number) {
    if (count % BODIES !== 0) throw new RangeError(`A call takes a multiple of ${BODIES} records`);
    const bytes = Buffer.alloc(count * RECORD_BYTES, Buffer.concat(bodies));
    this.#view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
    this.records = Array.from({ length: count }, (_, index) => ({
      value: bytes.subarray(index * RECORD_BYTES, (index + 1) * RECORD_BYTES),
    }));
  }

  numberFrom(firstSequence: number): void {
    for (let index = 0; index < this.records.length; index++) {
      this.#view.setUint32(index * RECORD_BYTES, firstSequence + index);
    }
  }
}

/** Takes the stored records, each partition's in the order of their offsets. Throws at the first fault. */
export class RecordCheck {
  readonly #isSeen: Uint8Array;
  readonly #lastSequences: number[] = [];
  readonly #mustKeepOrder: boolean;
  #seenCount = 0;

  constructor(sentCount: number, mustKeepOrder: boolean) {
    this.#isSeen = new Uint8Array(sentCount);
    this.#mustKeepOrder = mustKeepOrder;
  }

  add(partition: number, value: Buffer | null): void {
    if (value?.length !== RECORD_BYTES) throw new Error(`A stored value has ${value?.length ?? 'no'} bytes`);
    const sequence = value.readUInt32BE(0);
    if (sequence >= this.#isSeen.length) throw new Error(`Record ${sequence} was never sent`);
    if (this.#isSeen[sequence] === 1) throw new Error(`Record ${sequence} is stored twice`);
    const body = bodies[sequence % BODIES];
    if (body?.compare(value, SEQUENCE_BYTES, RECORD_BYTES, SEQUENCE_BYTES) !== 0) {
      throw new Error(`Record ${sequence} is stored with other bytes`);
    }
    if (this.#mustKeepOrder && sequence < (this.#lastSequences[partition] ?? 0)) {
      throw new Error(`Record ${sequence} is out of order in partition ${partition}`);
    }
    this.#lastSequences[partition] = sequence;
    this.#isSeen[sequence] = 1;
    this.#seenCount++;
  }

  end(): void {
    if (this.#seenCount < this.#isSeen.length) throw new Error(`Record ${this.#isSeen.indexOf(0)} is lost`);
  }
}
