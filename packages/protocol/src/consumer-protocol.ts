/** What consumers put in the bytes of the classic group protocol, after an int16 with its version. */
import { defineStruct, wire } from './schema/index.ts';

const { array, bytes, int32, string } = wire;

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
