import { defineStruct, type StructOf, wire } from '@highwater/protocol';

const { int32, int64, string, uuid } = wire;

/** What a batch spends on an offset's record beside its strings, at most, with a value and without one. */
const OFFSET_RECORD_BYTES = 100;
const TOMBSTONE_BYTES = 25;

export const OffsetKey = defineStruct({
  name: 'offset key',
  minVersion: 0,
  maxVersion: 0,
  fields: { groupId: string, topic: string, partition: int32 },
});

export const OffsetValue = defineStruct({
  name: 'offset value',
  minVersion: 4,
  maxVersion: 4,
  flexibleSince: 4,
  fields: {
    offset: int64,
    leaderEpoch: int32,
    metadata: string,
    commitTimestampMs: int64,
    /** An offset belongs to one topic, and not to a later one of the same name. */
    topicId: uuid.tagged(0),
    /** Highwater's own: set by the old clients that choose their own retention. */
    expireTimestampMs: int64.default(-1).tagged(10_000),
    /** Highwater's own: new with every commit, so that a worker's late commit can be told from a timely one. */
    revision: uuid.tagged(10_001),
  },
});

export type CommittedOffset = Readonly<StructOf<typeof OffsetValue>>;
export type OffsetName = Readonly<StructOf<typeof OffsetKey>>;
export type OffsetRecord = OffsetName & Readonly<{ kind: 'offset'; value: CommittedOffset | null }>;

/** At least what the record of an offset takes in a batch. A deletion has no `metadata`. */
export function offsetRecordBytes(groupId: string, topic: string, metadata?: string): number {
  const restBytes =
    metadata === undefined ? TOMBSTONE_BYTES : OFFSET_RECORD_BYTES + Buffer.byteLength(metadata);
  return Buffer.byteLength(groupId) + Buffer.byteLength(topic) + restBytes;
}

/** Whether one batch of `maxBytes` can hold these records of one group, with that of the group itself. */
export function fitsOneBatch(records: readonly OffsetRecord[], maxBytes: number): boolean {
  let sizeBytes = offsetRecordBytes(records[0]?.groupId ?? '', '', '');
  for (const { groupId, topic, value } of records) {
    sizeBytes += offsetRecordBytes(groupId, topic, value?.metadata);
    if (sizeBytes > maxBytes) return false;
  }
  return true;
}
