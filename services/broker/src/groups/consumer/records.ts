/**
 * A consumer group is stored in parts, each under its own key, so that a change to one member writes little.
 * Replaying a part touches no other, and so it does not matter in what order compaction leaves them.
 */
import { defineStruct, type Struct, type StructOf, wire } from '@highwater/protocol';
import type { ReadOnly } from '../../coordinator/state-machine.ts';

const { array, bytes, int8, int32, int64, string, struct, uuid } = wire;

/** Kafka's numbers for how far a member is from its target. */
export const MemberState = {
  STABLE: 0,
  /** It has partitions to give up. */
  UNREVOKED: 1,
  /** It waits for partitions that others have yet to give up. */
  UNRELEASED: 2,
} as const;

function defineValue<F extends wire.Fields>(name: string, fields: F): Struct<F> {
  return defineStruct({
    name: `consumer group ${name}`,
    minVersion: 0,
    maxVersion: 0,
    flexibleSince: 0,
    fields,
  });
}

const heldPartitions = array({
  topicId: uuid,
  partitions: array(int32),
  /** For each partition, the member's epoch when it was given it (KIP-1251). */
  assignmentEpochs: array(int32).nullable().default(null).tagged(0),
});

/** The key of a part that `isNamed` has the member's id, or the pattern, after the group's id. They are in the order of deletion. */
export const PARTS = {
  current: {
    keyType: 8,
    isNamed: true,
    Value: defineValue('current assignment', {
      memberEpoch: int32,
      previousMemberEpoch: int32,
      state: int8,
      assigned: heldPartitions,
      revoking: heldPartitions,
    }),
  },
  target: {
    keyType: 7,
    isNamed: true,
    Value: defineValue('target assignment', {
      partitions: array({ topicId: uuid, partitions: array(int32) }),
    }),
  },
  targetEpoch: {
    keyType: 6,
    isNamed: false,
    Value: defineValue('target epoch', { epoch: int32, assignedAtMs: int64.default(0).tagged(0) }),
  },
  member: {
    keyType: 5,
    isNamed: true,
    Value: defineValue('member', {
      instanceId: string.nullable(),
      rackId: string.nullable(),
      clientId: string,
      clientHost: string,
      topicNames: array(string),
      pattern: string.nullable(),
      rebalanceTimeoutMs: int32,
      serverAssignor: string.nullable(),
      /** Set for a member that speaks the classic protocol. */
      classic: struct({ sessionTimeoutMs: int32, protocols: array({ name: string, metadata: bytes }) })
        .nullable()
        .default(null)
        .tagged(0),
      /** Highwater's own: the topics of its pattern that other members may describe, and it may not. */
      hiddenTopics: array(string).tagged(10_000),
    }),
  },
  pattern: {
    keyType: 16,
    isNamed: true,
    Value: defineValue('pattern', { topicNames: array(string), version: int64, timestampMs: int64 }),
  },
  epoch: {
    keyType: 3,
    isNamed: false,
    Value: defineValue('epoch', {
      epoch: int32,
      /** Highwater's own: once the group is empty, the retention of its offsets counts from here. */
      raisedAtMs: int64.default(0).tagged(10_000),
    }),
  },
};

export const NamedKey = defineStruct({
  name: 'consumer group key',
  minVersion: 0,
  maxVersion: 0,
  fields: { groupId: string, name: string },
});

export type Part = keyof typeof PARTS;
export const PART_NAMES = Object.keys(PARTS) as Part[];
export type ValueOf<P extends Part> = ReadOnly<StructOf<(typeof PARTS)[P]['Value']>>;
export type Member = ValueOf<'member'>;
export type Current = ValueOf<'current'>;

/** Each part by its name, which is empty for the parts that a group has one of. */
export type StoredConsumerGroup = { readonly [P in Part]: Map<string, ValueOf<P>> };

export interface ConsumerRecord<P extends Part = Part> {
  readonly kind: 'consumer';
  readonly groupId: string;
  readonly part: P;
  readonly name: string;
  readonly value: ValueOf<P> | null;
}

export function emptyConsumerGroup(): StoredConsumerGroup {
  return {
    current: new Map(),
    target: new Map(),
    targetEpoch: new Map(),
    member: new Map(),
    pattern: new Map(),
    epoch: new Map(),
  };
}

export function applyPart<P extends Part>(
  stored: StoredConsumerGroup,
  { part, name, value }: ConsumerRecord<P>,
): void {
  if (value === null) stored[part].delete(name);
  else stored[part].set(name, value);
}

export function replayConsumerRecord(groups: Map<string, StoredConsumerGroup>, record: ConsumerRecord): void {
  const stored = groups.get(record.groupId) ?? emptyConsumerGroup();
  applyPart(stored, record);
  if (PART_NAMES.some((part) => stored[part].size > 0)) groups.set(record.groupId, stored);
  else groups.delete(record.groupId);
}

/** The records that would build the group. */
export function recordsOf(groupId: string, stored: ReadOnly<StoredConsumerGroup>): ConsumerRecord[] {
  return PART_NAMES.flatMap((part) =>
    [...stored[part]].map(([name, value]): ConsumerRecord => ({
      kind: 'consumer',
      groupId,
      part,
      name,
      value,
    })),
  );
}

export function tombstonesOf(groupId: string, stored: ReadOnly<StoredConsumerGroup>): ConsumerRecord[] {
  return recordsOf(groupId, stored).map((record) => ({ ...record, value: null }));
}
