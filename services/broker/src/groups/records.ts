/**
 * The records of `__consumer_offsets`, in Kafka's formats, so that Kafka's tools can read the topic. A key
 * starts with its type and a value with its version. A null value deletes what the key stood for.
 */
import {
  DecodeError,
  defineStruct,
  type Struct,
  type StructInit,
  type StructOf,
  wire,
} from '@highwater/protocol';

const { array, bytes, int32, int64, string, uuid } = wire;

const OFFSET_KEY_TYPE = 1;
const GROUP_KEY_TYPE = 2;
const VALUE_VERSION = 4;
const PREFIX_BYTES = 2;

/** What a batch spends on an offset's record beside its strings, at most, with a value and without one. */
const OFFSET_RECORD_BYTES = 100;
const TOMBSTONE_BYTES = 25;

const keyVersions = { minVersion: 0, maxVersion: 0 };
const valueVersions = { minVersion: VALUE_VERSION, maxVersion: VALUE_VERSION, flexibleSince: VALUE_VERSION };

const OffsetKey = defineStruct({
  name: 'offset key',
  ...keyVersions,
  fields: { groupId: string, topic: string, partition: int32 },
});

const GroupKey = defineStruct({ name: 'group key', ...keyVersions, fields: { groupId: string } });

const OffsetValue = defineStruct({
  name: 'offset value',
  ...valueVersions,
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

const GroupValue = defineStruct({
  name: 'group value',
  ...valueVersions,
  fields: {
    protocolType: string,
    generationId: int32,
    protocolName: string.nullable(),
    leaderId: string.nullable(),
    stateTimestampMs: int64,
    members: array({
      memberId: string,
      groupInstanceId: string.nullable(),
      clientId: string,
      clientHost: string,
      rebalanceTimeoutMs: int32,
      sessionTimeoutMs: int32,
      subscription: bytes,
      assignment: bytes,
    }),
  },
});

export type CommittedOffset = Readonly<StructOf<typeof OffsetValue>>;
export type StoredGroup = StructOf<typeof GroupValue>;

export type OffsetRecord = Readonly<
  { kind: 'offset'; value: CommittedOffset | null } & StructOf<typeof OffsetKey>
>;
export type GroupRecord =
  OffsetRecord | Readonly<{ kind: 'group'; groupId: string; value: StoredGroup | null }>;

function encode<S extends Struct>(struct: S, prefix: number, value: StructInit<S>): Buffer {
  const encoded = Buffer.concat([Buffer.alloc(PREFIX_BYTES), struct.encode(value, struct.maxVersion)]);
  encoded.writeInt16BE(prefix);
  return encoded;
}

export function encodeRecord(record: GroupRecord): { key: Buffer; value: Buffer | null } {
  if (record.kind === 'group') {
    const value = record.value && encode(GroupValue, VALUE_VERSION, record.value);
    return { key: encode(GroupKey, GROUP_KEY_TYPE, record), value };
  }
  const value = record.value && encode(OffsetValue, VALUE_VERSION, record.value);
  return { key: encode(OffsetKey, OFFSET_KEY_TYPE, record), value };
}

/** At least what the record of an offset takes in a batch. `metadata` is null for a deletion. */
export function offsetRecordBytes(groupId: string, topic: string, metadata: string | null): number {
  const restBytes = metadata === null ? TOMBSTONE_BYTES : OFFSET_RECORD_BYTES + Buffer.byteLength(metadata);
  return Buffer.byteLength(groupId) + Buffer.byteLength(topic) + restBytes;
}

/** Throws `DecodeError`, also for a record that a later release wrote. The result shares no bytes with the batch. */
export function decodeRecord(key: Buffer | null, value: Buffer | null): GroupRecord {
  const [type, keyBody] = split(key);
  const [version, valueBody] = split(value && Buffer.from(value));
  if (type === GROUP_KEY_TYPE) {
    return {
      kind: 'group',
      ...GroupKey.decode(keyBody, 0),
      value: value && GroupValue.decode(valueBody, version),
    };
  }
  if (type !== OFFSET_KEY_TYPE)
    throw new DecodeError(`This release does not know group records of type ${type}`);
  return {
    kind: 'offset',
    ...OffsetKey.decode(keyBody, 0),
    value: value && OffsetValue.decode(valueBody, version),
  };
}

function split(encoded: Buffer | null): [prefix: number, body: Buffer] {
  if (encoded === null || encoded.length < PREFIX_BYTES) return [-1, Buffer.alloc(0)];
  return [encoded.readInt16BE(0), encoded.subarray(PREFIX_BYTES)];
}
