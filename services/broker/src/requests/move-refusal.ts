import { CANARY_TOPIC } from '@highwater/metadata';
import type { Failure } from '../control/controller-requests.ts';
import type { Access } from '../security/access.ts';

/**
 * Moving replicas or leaders takes Alter on the cluster, which also lets its holder grant itself everything.
 * The metrics service must keep a canary partition on each broker, so for that one topic Alter on the topic is enough.
 */
export function moveRefusal(access: Access, topics: readonly string[]): Failure | undefined {
  const isCanaryOnly = topics.length > 0 && topics.every((topic) => topic === CANARY_TOPIC);
  return isCanaryOnly && access.may('ALTER', 'TOPIC', CANARY_TOPIC)
    ? undefined
    : access.refusal('ALTER', 'CLUSTER');
}
