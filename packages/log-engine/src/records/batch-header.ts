/**
 * The fixed part of a Kafka v2 record batch, read and changed in place.
 *
 * Accessors allocate nothing and trust the caller that a whole header lies at `position`. They return an
 * int64 as a number, which is exact up to 2^53; `validateBatch` refuses batches that go beyond.
 */
import { crc32c } from '@node-rs/crc32';

export const BATCH_HEADER_BYTES = 61;
export const CURRENT_MAGIC = 2;

/** Where each field starts within a batch. */
const BASE_OFFSET_AT = 0;
export const LENGTH_AT = 8;
export const LEADER_EPOCH_AT = 12;
export const MAGIC_AT = 16;
export const CRC_AT = 17;
export const ATTRIBUTES_AT = 21;
export const LAST_OFFSET_DELTA_AT = 23;
const BASE_TIMESTAMP_AT = 27;
export const MAX_TIMESTAMP_AT = 35;
const PRODUCER_ID_AT = 43;
const PRODUCER_EPOCH_AT = 51;
const BASE_SEQUENCE_AT = 53;
export const RECORD_COUNT_AT = 57;

/** The base offset and the length field, which the length does not count. */
export const LOG_OVERHEAD_BYTES = 12;

export const CODEC_MASK = 0x07;
export const LOG_APPEND_TIME_FLAG = 0x08;
export const TRANSACTIONAL_FLAG = 0x10;
export const CONTROL_FLAG = 0x20;

/** In the order of their ids on the wire. */
export const COMPRESSIONS = ['none', 'gzip', 'snappy', 'lz4', 'zstd'] as const;
export type Compression = (typeof COMPRESSIONS)[number];

/** What makes a batch idempotent. All three are -1 on the wire when it is not. */
export interface ProducerStamp {
  readonly producerId: number;
  readonly producerEpoch: number;
  readonly baseSequence: number;
  readonly isTransactional?: boolean | undefined;
}

export const NO_PRODUCER: ProducerStamp = { producerId: -1, producerEpoch: -1, baseSequence: -1 };

export function readInt64(buffer: Buffer, position: number): number {
  return buffer.readInt32BE(position) * 2 ** 32 + buffer.readUInt32BE(position + 4);
}

export function writeInt64(buffer: Buffer, position: number, value: number): void {
  buffer.writeInt32BE(Math.floor(value / 2 ** 32), position);
  buffer.writeUInt32BE(value >>> 0, position + 4);
}

/** The whole batch, as its length field claims. Needs only the first 12 bytes. */
export function batchSizeBytes(buffer: Buffer, position = 0): number {
  return LOG_OVERHEAD_BYTES + buffer.readInt32BE(position + LENGTH_AT);
}

export function baseOffset(buffer: Buffer, position = 0): number {
  return readInt64(buffer, position + BASE_OFFSET_AT);
}

export function lastOffsetDelta(buffer: Buffer, position = 0): number {
  return buffer.readInt32BE(position + LAST_OFFSET_DELTA_AT);
}

export function lastOffset(buffer: Buffer, position = 0): number {
  return baseOffset(buffer, position) + lastOffsetDelta(buffer, position);
}

export function partitionLeaderEpoch(buffer: Buffer, position = 0): number {
  return buffer.readInt32BE(position + LEADER_EPOCH_AT);
}

export function magic(buffer: Buffer, position = 0): number {
  return buffer.readInt8(position + MAGIC_AT);
}

export function attributes(buffer: Buffer, position = 0): number {
  return buffer.readUInt16BE(position + ATTRIBUTES_AT);
}

/** Undefined for the three ids that Kafka has not assigned, which no validated batch has. */
export function compressionOf(buffer: Buffer, position = 0): Compression | undefined {
  return COMPRESSIONS[attributes(buffer, position) & CODEC_MASK];
}

export function baseTimestamp(buffer: Buffer, position = 0): number {
  return readInt64(buffer, position + BASE_TIMESTAMP_AT);
}

export function maxTimestamp(buffer: Buffer, position = 0): number {
  return readInt64(buffer, position + MAX_TIMESTAMP_AT);
}

/** Negative when the batch is not idempotent, whatever its epoch and sequence say. */
export function producerId(buffer: Buffer, position = 0): number {
  return readInt64(buffer, position + PRODUCER_ID_AT);
}

export function producerEpoch(buffer: Buffer, position = 0): number {
  return buffer.readInt16BE(position + PRODUCER_EPOCH_AT);
}

export function baseSequence(buffer: Buffer, position = 0): number {
  return buffer.readInt32BE(position + BASE_SEQUENCE_AT);
}

/** Wraps from 2^31 - 1 to 0. A batch without a sequence gives the wire's -1. */
export function lastSequence(buffer: Buffer, position = 0): number {
  const base = baseSequence(buffer, position);
  return base === -1 ? -1 : (base + lastOffsetDelta(buffer, position)) & 0x7fffffff;
}

export function recordCount(buffer: Buffer, position = 0): number {
  return buffer.readInt32BE(position + RECORD_COUNT_AT);
}

export function isControl(buffer: Buffer, position = 0): boolean {
  return (attributes(buffer, position) & CONTROL_FLAG) !== 0;
}

export function isTransactional(buffer: Buffer, position = 0): boolean {
  return (attributes(buffer, position) & TRANSACTIONAL_FLAG) !== 0;
}

export function isLogAppendTime(buffer: Buffer, position = 0): boolean {
  return (attributes(buffer, position) & LOG_APPEND_TIME_FLAG) !== 0;
}

/** Safe on any bytes: false as well when the buffer does not hold the whole batch. */
export function hasValidCrc(buffer: Buffer, position = 0): boolean {
  if (buffer.length - position < BATCH_HEADER_BYTES) return false;
  const sizeBytes = batchSizeBytes(buffer, position);
  if (sizeBytes < BATCH_HEADER_BYTES || sizeBytes > buffer.length - position) return false;
  return buffer.readUInt32BE(position + CRC_AT) === computeCrc(buffer, position);
}

function computeCrc(buffer: Buffer, position: number): number {
  const coveredBytes = batchSizeBytes(buffer, position) - ATTRIBUTES_AT;
  // A plain typed array is cheaper to make than `buffer.subarray`.
  return crc32c(new Uint8Array(buffer.buffer, buffer.byteOffset + position + ATTRIBUTES_AT, coveredBytes));
}

/** Must follow every change from the attributes onwards. */
export function updateCrc(batch: Buffer): void {
  batch.writeUInt32BE(computeCrc(batch, 0), CRC_AT);
}

/** Gives a batch its place in the log. The CRC covers neither field, so it stays valid. */
export function stampBatch(buffer: Buffer, position: number, firstOffset: number, leaderEpoch: number): void {
  writeInt64(buffer, position + BASE_OFFSET_AT, firstOffset);
  buffer.writeInt32BE(leaderEpoch, position + LEADER_EPOCH_AT);
}

interface HeaderFields {
  readonly offsetCount: number;
  readonly recordCount: number;
  readonly baseTimestampMs: number;
  readonly maxTimestampMs: number;
}

/** Writes all of an uncompressed batch's header but the two fields of `stampBatch`. Its records must be in place. */
export function writeHeader(batch: Buffer, fields: HeaderFields, producer: ProducerStamp): void {
  batch.writeInt32BE(batch.length - LOG_OVERHEAD_BYTES, LENGTH_AT);
  batch.writeInt8(CURRENT_MAGIC, MAGIC_AT);
  batch.writeUInt16BE(0, ATTRIBUTES_AT);
  batch.writeInt32BE(fields.offsetCount - 1, LAST_OFFSET_DELTA_AT);
  writeInt64(batch, BASE_TIMESTAMP_AT, fields.baseTimestampMs);
  writeInt64(batch, MAX_TIMESTAMP_AT, fields.maxTimestampMs);
  batch.writeInt32BE(fields.recordCount, RECORD_COUNT_AT);
  restampProducer(batch, producer);
}

/** Makes `nowMs` the timestamp of every record, and updates the CRC. */
export function stampLogAppendTime(batch: Buffer, nowMs: number): void {
  batch.writeUInt16BE(attributes(batch) | LOG_APPEND_TIME_FLAG, ATTRIBUTES_AT);
  writeInt64(batch, MAX_TIMESTAMP_AT, nowMs);
  updateCrc(batch);
}

/** Sets the producer's fields and updates the CRC. The header is never compressed, so any batch will do. */
export function restampProducer(batch: Buffer, producer: ProducerStamp): void {
  writeInt64(batch, PRODUCER_ID_AT, producer.producerId);
  batch.writeInt16BE(producer.producerEpoch, PRODUCER_EPOCH_AT);
  batch.writeInt32BE(producer.baseSequence, BASE_SEQUENCE_AT);
  if (producer.isTransactional) batch.writeUInt16BE(attributes(batch) | TRANSACTIONAL_FLAG, ATTRIBUTES_AT);
  updateCrc(batch);
}
