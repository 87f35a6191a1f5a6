/** CreateTopics, versions 2 to 7. The broker supplies its defaults, and the controller decides. */
import { CreateTopics, ErrorCode, type RequestOf, type ResponseInit } from '@highwater/protocol';
import { type Handler, handler } from '@highwater/transport';
import { logInertSettings } from '../inert-settings-log.ts';
import { splitByRefusal } from '../security/access.ts';
import { describeTopicSettings } from './describe-configs.ts';
import type { Services } from '../requests/services.ts';

const USE_DEFAULT = -1;
/** A request for more gets `POLICY_VIOLATION`. The controller creates no more partitions than this at once. */
export const MAX_TOPICS = 10_000;
const UNDESCRIBED = {
  topicConfigErrorCode: ErrorCode.TOPIC_AUTHORIZATION_FAILED,
  numPartitions: -1,
  replicationFactor: -1,
  configs: [],
};

export function createTopicsHandler(services: Services): Handler {
  return handler(CreateTopics, async (request, { peer }) => {
    const access = services.authorizer.accessOf(peer);
    const { allowed, refused } = splitByRefusal(request.topics, ({ name }) => access.creationRefusal(name));
    const created =
      allowed.length === 0 ? [] : (await createTopics(services, { ...request, topics: allowed })).topics;
    const topics = [
      ...created.map((topic) =>
        topic.errorCode !== ErrorCode.NONE || access.may('DESCRIBE_CONFIGS', 'TOPIC', topic.name)
          ? topic
          : { ...topic, ...UNDESCRIBED },
      ),
      ...refused.map(({ name, errorCode, errorMessage }) => ({ name, errorCode, errorMessage })),
    ];
    // Java's client refuses a response that names a topic twice.
    return { topics: [...new Map(topics.map((topic) => [topic.name, topic])).values()] };
  });
}

/** The caller has checked the client's permission. */
export async function createTopics(
  services: Services,
  request: RequestOf<typeof CreateTopics>,
): Promise<ResponseInit<typeof CreateTopics>> {
  const { config, controller, replicas } = services;
  if (request.topics.length > MAX_TOPICS) {
    const errorMessage = `One request may create at most ${MAX_TOPICS} topics`;
    return {
      topics: request.topics.map(({ name }) => ({
        name,
        errorCode: ErrorCode.POLICY_VIOLATION,
        errorMessage,
      })),
    };
  }
  const topics = request.topics.map((topic) => {
    if (topic.assignments.length > 0) return topic;
    const numPartitions = topic.numPartitions === USE_DEFAULT ? config.numPartitions : topic.numPartitions;
    const replicationFactor =
      topic.replicationFactor === USE_DEFAULT ? config.defaultReplicationFactor : topic.replicationFactor;
    return { ...topic, numPartitions, replicationFactor };
  });
  const result = await controller.forward(CreateTopics, { ...request, topics }, request.timeoutMs);
  if ('failure' in result) return { topics: topics.map(({ name }) => ({ name, ...result.failure })) };
  await replicas.whenOpen();
  const results = result.response.topics.map((created, index) => {
    if (created.errorCode !== ErrorCode.NONE) return created;
    const settings = new Map(topics[index]?.configs.map(({ name, value }) => [name, value ?? '']));
    return { ...created, configs: describeTopicSettings(services, settings) };
  });
  const made = request.validateOnly
    ? []
    : topics.filter((_, index) => results[index]?.errorCode === ErrorCode.NONE);
  logInertSettings(
    services.logger,
    made.flatMap(({ configs }) => configs.map(({ name }) => name)),
  );
  return { topics: results };
}
