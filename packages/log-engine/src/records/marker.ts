/** The control batch that ends a transaction in one partition. It holds one record, and takes one offset. */
import { buildBatch } from './batch-builder.ts';
import {
  attributes,
  ATTRIBUTES_AT,
  BATCH_HEADER_BYTES,
  batchSizeBytes,
  CONTROL_FLAG,
  isControl,
  producerEpoch,
  producerId,
  recordCount,
  TRANSACTIONAL_FLAG,
  updateCrc,
} from './batch-header.ts';
import { RecordCursor } from './record-cursor.ts';

/** A control record's key is a version and one of these, and a marker's value a version and the coordinator's epoch. */
const ABORT = 0;
const COMMIT = 1;
const KEY_BYTES = 4;
const VALUE_BYTES = 6;

export interface Marker {
  readonly producerId: number;
  readonly producerEpoch: number;
  /** The leader epoch of the coordinator's partition, which fences a deposed coordinator. */
  readonly coordinatorEpoch: number;
  readonly isCommit: boolean;
}

export function buildMarker(marker: Marker, timestampMs: number): Buffer {
  const [key, value] = [Buffer.alloc(KEY_BYTES), Buffer.alloc(VALUE_BYTES)];
  key.writeInt16BE(marker.isCommit ? COMMIT : ABORT, 2);
  value.writeInt32BE(marker.coordinatorEpoch, 2);
  const batch = buildBatch([{ key, value, timestampMs }], marker);
  batch.writeUInt16BE(TRANSACTIONAL_FLAG | CONTROL_FLAG, ATTRIBUTES_AT);
  updateCrc(batch);
  return batch;
}

/** A copy of a committed batch that needs no marker any more. It keeps its producer and sequence. */
export function withoutTransaction(batch: Buffer): Buffer {
  const copy = Buffer.from(batch);
  copy.writeUInt16BE(attributes(batch) & ~TRANSACTIONAL_FLAG, ATTRIBUTES_AT);
  updateCrc(copy);
  return copy;
}

/**
 * The whole batch must lie at `position`. Undefined for any other batch, and for a marker without its record.
 * Throws `CorruptBatchError`.
 */
export function readMarker(buffer: Buffer, position = 0): Marker | undefined {
  if (!isControl(buffer, position)) return undefined;
  const records = buffer.subarray(position + BATCH_HEADER_BYTES, position + batchSizeBytes(buffer, position));
  const cursor = new RecordCursor(records, recordCount(buffer, position));
  if (!cursor.next()) return undefined;
  const [key, value] = [cursor.key(), cursor.value()];
  if (key === null || key.length < KEY_BYTES || value === null || value.length < VALUE_BYTES)
    return undefined;
  const type = key.readInt16BE(2);
  if (type !== COMMIT && type !== ABORT) return undefined;
  return {
    producerId: producerId(buffer, position),
    producerEpoch: producerEpoch(buffer, position),
    coordinatorEpoch: value.readInt32BE(2),
    isCommit: type === COMMIT,
  };
}
