import { defineStruct, type StructOf, wire } from '@highwater/protocol';

const { array, bytes, int32, int64, string } = wire;

export const GroupKey = defineStruct({
  name: 'group key',
  minVersion: 0,
  maxVersion: 0,
  fields: { groupId: string },
});

export const GroupValue = defineStruct({
  name: 'group value',
  minVersion: 4,
  maxVersion: 4,
  flexibleSince: 4,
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

export type StoredGroup = StructOf<typeof GroupValue>;
export type ClassicRecord = Readonly<{ kind: 'group'; groupId: string; value: StoredGroup | null }>;
