import type { Log } from '@highwater/log-engine';
import { type PartitionState, SECOND_LEVEL } from '@highwater/metadata';
import { ErrorCode, VerifyLog } from '@highwater/protocol';
import { type ClientConnection, ConnectionError } from '@highwater/transport';
import type { BrokerContext } from '../context.ts';
import { connectToBroker } from '../broker-connection.ts';

export type LeaderCheck =
  | { readonly kind: 'sound'; readonly logStartOffset: number }
  | { readonly kind: 'damaged' | 'unknown' }
  /** From `offset` on, the leader lacks records that the follower holds as committed. */
  | { readonly kind: 'short'; readonly offset: number };

/** Has the leader read back all that a damaged follower would drop, from `fromOffset` to the follower's end. */
export async function checkLeader(
  context: BrokerContext,
  { topicId, index, leader, leaderEpoch }: PartitionState,
  log: Log,
  fromOffset: number,
  isWanted: () => boolean,
): Promise<LeaderCheck> {
  // Below level 2 the leader may not know the request.
  if (context.metadata.cluster.featureLevel < SECOND_LEVEL) return { kind: 'sound', logStartOffset: 0 };
  const { highWatermark, logEndOffset } = log;
  const committedEpoch = log.epochOfOffset(highWatermark - 1) ?? -1;
  const request = { topicId, index, currentLeaderEpoch: leaderEpoch, committedEpoch };
  const options = { timeoutMs: context.config.replicaSocketTimeoutMs };
  let connection: ClientConnection | undefined;
  try {
    connection = await connectToBroker(context, leader);
    for (let offset = fromOffset; isWanted();) {
      const { errorCode, nextOffset, isDamaged, logStartOffset, epochEndOffset } = await connection.request(
        VerifyLog,
        { ...request, offset },
        options,
      );
      if (errorCode !== ErrorCode.NONE) break;
      if (epochEndOffset >= 0 && epochEndOffset < highWatermark)
        return { kind: 'short', offset: epochEndOffset };
      if (isDamaged) return { kind: 'damaged' };
      if (nextOffset <= offset || nextOffset >= logEndOffset) return { kind: 'sound', logStartOffset };
      offset = nextOffset;
    }
  } catch (error) {
    if (!(error instanceof ConnectionError)) throw error;
  } finally {
    connection?.close();
  }
  return { kind: 'unknown' };
}
