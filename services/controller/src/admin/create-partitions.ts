import { isCoordinatorTopic } from '@highwater/metadata';
import { type CreatePartitions, ErrorCode, type RequestOf, type ResponseInit } from '@highwater/protocol';
import {
  type Decision,
  GRANTED,
  isRefusal,
  type Refusal,
  refuse,
  type Situation,
} from '../decisions/decision.ts';
import { targetOf } from '../decisions/reassignment.ts';
import { findTopic, repeatCheck } from './checks.ts';
import { NewPartitions } from './new-partitions.ts';

type Request = RequestOf<typeof CreatePartitions>;

export function createPartitions(
  { cluster }: Situation,
  request: Request,
): Decision<ResponseInit<typeof CreatePartitions>> {
  const repeatProblem = repeatCheck(request.topics.map(({ name }) => name));
  const partitions = new NewPartitions(cluster);

  const grow = ({ name, count: totalCount, assignments }: Request['topics'][number]): Refusal | undefined => {
    const topic = repeatProblem(name) ?? findTopic(cluster, name);
    if (isRefusal(topic)) return topic;
    if (isCoordinatorTopic(topic)) {
      return refuse(
        ErrorCode.INVALID_TOPIC_EXCEPTION,
        `More partitions of ${name} would part its coordinators from their state`,
      );
    }
    const firstIndex = topic.partitions.length;
    const count = totalCount - firstIndex;
    if (count <= 0) {
      return refuse(
        ErrorCode.INVALID_PARTITIONS,
        `Topic ${name} has ${firstIndex} partitions, and can only get more`,
      );
    }
    if (assignments !== null && assignments.length !== count) {
      return refuse(
        ErrorCode.INVALID_REPLICA_ASSIGNMENT,
        `${count} new partitions need ${count} assignments`,
      );
    }
    const [replicationFactor = 1] = topic.partitions.slice(0, 1).map((first) => targetOf(first).length);
    const chosen = assignments?.map(({ brokerIds }) => brokerIds);
    return partitions.add({
      topicId: topic.topicId,
      firstIndex,
      count,
      replicationFactor,
      assignments: chosen,
    });
  };

  const results = request.topics.map((topic) => ({ name: topic.name, ...(grow(topic) ?? GRANTED) }));
  const change =
    request.validateOnly || partitions.all.length === 0 ? undefined : { partitions: partitions.all };
  return { change, reply: { results } };
}
