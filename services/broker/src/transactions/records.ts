/**
 * The records of `__transaction_state`, in Kafka's formats, so that Kafka's tools can read the topic. Each holds the
 * whole state of one transactional id, and a null value deletes it.
 */
import { DecodeError, defineStruct, type StructOf, wire } from '@highwater/protocol';
import type { ReadOnly } from '../coordinator/state-machine.ts';

const { array, int8, int16, int32, int64, string } = wire;

const KEY_TYPE = 0;
const VALUE_VERSION = 1;
const PREFIX_BYTES = 2;

/** Stands for no producer id, no epoch and no time. */
export const NONE = -1;

/** In the order of their stored numbers. Kafka never stores the last two, and Highwater never has them. */
export const STATUS_NAMES = [
  'Empty',
  'Ongoing',
  'PrepareCommit',
  'PrepareAbort',
  'CompleteCommit',
  'CompleteAbort',
  'Dead',
  'PrepareEpochFence',
] as const;

export const Status = {
  EMPTY: 0,
  ONGOING: 1,
  PREPARE_COMMIT: 2,
  PREPARE_ABORT: 3,
  COMPLETE_COMMIT: 4,
  COMPLETE_ABORT: 5,
} as const;

/** The version of the protocol in which the end of a transaction raises the epoch (KIP-890). */
export const TRANSACTION_VERSION_2 = 2;

const TransactionKey = defineStruct({
  name: 'transaction key',
  minVersion: 0,
  maxVersion: 0,
  fields: { transactionalId: string },
});

const TransactionValue = defineStruct({
  name: 'transaction value',
  minVersion: VALUE_VERSION,
  maxVersion: VALUE_VERSION,
  flexibleSince: VALUE_VERSION,
  fields: {
    producerId: int64,
    producerEpoch: int16,
    timeoutMs: int32,
    status: int8,
    topics: array({ name: string, partitions: array(int32) }),
    updatedAtMs: int64,
    startedAtMs: int64,
    /** The id that goes with `lastProducerEpoch`, if that is not `producerId`. */
    previousProducerId: int64.default(NONE).tagged(0),
    /** Takes over once the markers are written, since the epochs of `producerId` are used up. */
    nextProducerId: int64.default(NONE).tagged(1),
    /** 2 if the markers' epoch is above that of the transaction's batches. */
    transactionVersion: int16.default(0).tagged(2),
    /** Highwater's own: the epoch of a producer that may not have heard of its next one, so that it can ask again. */
    lastProducerEpoch: int16.default(NONE).tagged(10_000),
  },
});

export type Transaction = ReadOnly<StructOf<typeof TransactionValue>>;
export type TopicPartitions = Transaction['topics'][number];

export interface TransactionRecord {
  readonly transactionalId: string;
  readonly value: Transaction | null;
}

/** Its outcome is decided, and its markers are still to be written. */
export function isEnding(transaction: Transaction | undefined): boolean {
  return transaction?.status === Status.PREPARE_COMMIT || transaction?.status === Status.PREPARE_ABORT;
}

export function statusNameOf({ status }: Transaction): string {
  return STATUS_NAMES[status] ?? 'Unknown';
}

export function encodeRecord(record: TransactionRecord): { key: Buffer; value: Buffer | null } {
  const { value } = record;
  return {
    key: Buffer.concat([Buffer.of(0, KEY_TYPE), TransactionKey.encode(record, 0)]),
    value:
      value && Buffer.concat([Buffer.of(0, VALUE_VERSION), TransactionValue.encode(value, VALUE_VERSION)]),
  };
}

/** Throws `DecodeError`, also for a record that a later release wrote. */
export function decodeRecord(key: Buffer | null, value: Buffer | null): TransactionRecord {
  return {
    ...TransactionKey.decode(bodyOf(key, KEY_TYPE), 0),
    value: value && TransactionValue.decode(bodyOf(value, VALUE_VERSION), VALUE_VERSION),
  };
}

function bodyOf(encoded: Buffer | null, prefix: number): Buffer {
  if (encoded === null || encoded.length < PREFIX_BYTES || encoded.readInt16BE(0) !== prefix)
    throw new DecodeError('This release does not know this type or version of transaction record');
  return encoded.subarray(PREFIX_BYTES);
}
