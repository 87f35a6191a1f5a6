/** DescribeProducers, version 0. As in Kafka, any replica answers, with what its own log holds. */
import { SECOND_LEVEL, type TopicState } from '@highwater/metadata';
import { DescribeProducers, ErrorCode, type ResponseInit } from '@highwater/protocol';
import { type Handler, handler } from '@highwater/transport';
import { firstMentionCheck } from '../requests/first-mention.ts';
import { fromLevel, type Services } from '../requests/services.ts';

type Described = Omit<
  ResponseInit<typeof DescribeProducers>['topics'][number]['partitions'][number],
  'partitionIndex'
>;

/** For one response, which then has about 9 MB. The partitions after that many are refused. */
export const MAX_DESCRIBED_PRODUCERS = 250_000;
const NO_EPOCH = -1;

export function describeProducersHandler(services: Services): Handler {
  return handler(
    DescribeProducers,
    (request, { peer }) => {
      const access = services.authorizer.accessOf(peer);
      const isFirstMention = firstMentionCheck();
      let leftCount = MAX_DESCRIBED_PRODUCERS;
      const topics = request.topics.map(({ name, partitionIndexes }) => {
        const topic = services.metadata.cluster.topicsByName.get(name);
        const denial = access.refusal('READ', 'TOPIC', name);
        const distinct = partitionIndexes.filter(
          (index) => denial !== undefined || isFirstMention(topic, index),
        );
        const partitions = distinct.map((partitionIndex) => {
          const described: Described = denial
            ? { ...denial, activeProducers: [] }
            : describe(services, topic, partitionIndex, leftCount > 0);
          leftCount -= described.activeProducers.length;
          return { partitionIndex, ...described };
        });
        return { name, partitions };
      });
      return { topics };
    },
    fromLevel(services, SECOND_LEVEL),
  );
}

function describe(
  { replicas }: Services,
  topic: TopicState | undefined,
  index: number,
  hasRoom: boolean,
): Described {
  const replica = replicas.replicaOf(topic, index, NO_EPOCH);
  if (typeof replica === 'number') return { errorCode: replica, activeProducers: [] };
  if (replica.log === undefined) {
    const errorCode = replica.hasFailed ? ErrorCode.KAFKA_STORAGE_ERROR : ErrorCode.NOT_LEADER_OR_FOLLOWER;
    return { errorCode, activeProducers: [] };
  }
  if (!hasRoom) {
    const errorMessage = `A response lists at most ${MAX_DESCRIBED_PRODUCERS} producers. Ask for fewer partitions`;
    return { errorCode: ErrorCode.INVALID_REQUEST, errorMessage, activeProducers: [] };
  }
  const activeProducers = replica.log.producers().map((producer) => ({
    producerId: producer.producerId,
    producerEpoch: producer.producerEpoch,
    lastSequence: producer.lastSequence,
    lastTimestamp: Math.floor(producer.lastAppendMs),
    coordinatorEpoch: producer.coordinatorEpoch,
    currentTxnStartOffset: producer.transactionStartOffset ?? -1,
  }));
  return { activeProducers };
}
