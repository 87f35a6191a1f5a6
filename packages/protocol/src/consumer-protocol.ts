/** What consumers put in the bytes of the classic group protocol, after an int16 with its version. */
import { DecodeError, defineStruct, type Struct, type StructOf, wire } from './schema/index.ts';

const { array, bytes, int32, string } = wire;

const VERSION_BYTES = 2;

const partitionList = array({ name: string, partitions: array(int32) });

export const ConsumerSubscription = defineStruct({
  name: 'ConsumerProtocolSubscription',
  minVersion: 0,
  maxVersion: 3,
  isExtensible: true,
  fields: {
    topics: array(string),
    userData: bytes.nullable(),
    ownedPartitions: partitionList.since(1),
    generationId: int32.since(2).default(-1),
    rackId: string.since(3).nullable().default(null),
  },
});

export const ConsumerAssignment = defineStruct({
  name: 'ConsumerProtocolAssignment',
  minVersion: 0,
  maxVersion: 3,
  isExtensible: true,
  fields: { assignedPartitions: partitionList, userData: bytes.nullable() },
});

export function embeddedVersion(bytes: Buffer): number {
  return bytes.length < VERSION_BYTES ? 0 : bytes.readInt16BE();
}

/** Undefined if a client's own assignor wrote something else. */
export function decodeEmbedded<S extends Struct>(
  struct: S,
  bytes: Buffer,
  version = embeddedVersion(bytes),
): StructOf<S> | undefined {
  try {
    return struct.decode(bytes.subarray(VERSION_BYTES), version) as StructOf<S>;
  } catch (error) {
    if (error instanceof DecodeError) return undefined;
    throw error;
  }
}
