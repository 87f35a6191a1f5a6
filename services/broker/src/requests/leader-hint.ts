import { NO_LEADER, type TopicState } from '@highwater/metadata';
import { ErrorCode } from '@highwater/protocol';

export interface LeaderHint {
  readonly leaderId: number;
  readonly leaderEpoch: number;
}

/** Where a client that came to the wrong broker should go, which saves it a metadata request (KIP-951). */
export function leaderHint(
  topic: TopicState | undefined,
  index: number,
  errorCode: number,
): LeaderHint | undefined {
  if (errorCode !== ErrorCode.NOT_LEADER_OR_FOLLOWER && errorCode !== ErrorCode.FENCED_LEADER_EPOCH)
    return undefined;
  const partition = topic?.partitions[index];
  if (partition === undefined || partition.leader === NO_LEADER) return undefined;
  return { leaderId: partition.leader, leaderEpoch: partition.leaderEpoch };
}
