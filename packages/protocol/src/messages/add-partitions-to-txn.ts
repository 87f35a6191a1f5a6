import { defineApi } from '../schema/api.ts';
import { FIRST_PRIVATE_TAG } from '../schema/field.ts';
import { array, bool, errorCode, int16, int32, int64, string, throttleTimeMs, uuid } from '../schema/wire.ts';

const topics = array({
  name: string,
  partitions: array(int32),
  /** Highwater's own: which topic of this name the leader means. */
  topicId: uuid.since(4).tagged(FIRST_PRIVATE_TAG),
});
const topicResults = array({
  name: string,
  resultsByPartition: array({ partitionIndex: int32, partitionErrorCode: errorCode }),
});

/**
 * Makes partitions part of a transaction. Producers send it up to version 3. From version 4 on it comes from a
 * partition's leader, for many transactions at once, and may only ask whether they are part of it (KIP-890).
 */
export const AddPartitionsToTxn = defineApi({
  key: 24,
  name: 'AddPartitionsToTxn',
  minVersion: 0,
  maxVersion: 5,
  flexibleSince: 3,
  request: {
    transactions: array({
      transactionalId: string,
      producerId: int64,
      producerEpoch: int16,
      verifyOnly: bool.default(false),
      topics,
    }).since(4),
    v3AndBelowTransactionalId: string.until(3),
    v3AndBelowProducerId: int64.until(3),
    v3AndBelowProducerEpoch: int16.until(3),
    v3AndBelowTopics: topics.until(3),
  },
  response: {
    throttleTimeMs,
    errorCode: errorCode.since(4),
    resultsByTransaction: array({ transactionalId: string, topicResults }).since(4),
    resultsByTopicV3AndBelow: topicResults.until(3),
  },
});
