import type { ClusterView } from '@highwater/metadata';
import { ErrorCode } from '@highwater/protocol';
import type { Failure } from '../control/controller-requests.ts';
import { splitByRefusal } from '../security/access.ts';

const UNKNOWN_ID: Failure = { errorCode: ErrorCode.UNKNOWN_TOPIC_ID, errorMessage: 'No topic has this id' };

/** Like `splitByRefusal`, for the topics of a request that `hasIds` in place of names from some version on. Each gets its name. */
export function splitTopics<Topic extends { readonly name: string; readonly topicId?: string }>(
  topics: readonly Topic[],
  { cluster, hasIds, denial }: { cluster: ClusterView; hasIds: boolean; denial?: Failure | undefined },
  refusalOf: (name: string) => Failure | undefined,
): { allowed: Topic[]; refused: (Topic & Failure)[] } {
  const named = hasIds
    ? topics.map((topic) => ({ ...topic, name: cluster.topicsById.get(topic.topicId ?? '')?.name ?? '' }))
    : topics;
  return splitByRefusal(
    named,
    ({ name }) => denial ?? (hasIds && name === '' ? UNKNOWN_ID : refusalOf(name)),
  );
}
