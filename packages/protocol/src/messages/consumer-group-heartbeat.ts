import { defineApi } from '../schema/api.ts';
import { array, errorCode, int32, string, struct, throttleTimeMs, uuid } from '../schema/wire.ts';

const topicPartitions = array({ topicId: uuid, partitions: array(int32) });

/**
 * All that a member sends in the consumer protocol (KIP-848). Epoch 0 joins, -1 leaves, and -2 leaves for a
 * while. A null field has not changed since the last heartbeat.
 */
export const ConsumerGroupHeartbeat = defineApi({
  key: 68,
  name: 'ConsumerGroupHeartbeat',
  minVersion: 0,
  maxVersion: 1,
  flexibleSince: 0,
  request: {
    groupId: string,
    memberId: string,
    memberEpoch: int32,
    instanceId: string.nullable().default(null),
    rackId: string.nullable().default(null),
    rebalanceTimeoutMs: int32.default(-1),
    subscribedTopicNames: array(string).nullable().default(null),
    subscribedTopicRegex: string.since(1).nullable().default(null),
    serverAssignor: string.nullable().default(null),
    topicPartitions: topicPartitions.nullable().default(null),
  },
  response: {
    throttleTimeMs,
    errorCode,
    errorMessage: string.nullable().default(null),
    memberId: string.nullable().default(null),
    memberEpoch: int32,
    heartbeatIntervalMs: int32,
    assignment: struct({ topicPartitions }).nullable().default(null),
  },
});
