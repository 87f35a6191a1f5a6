/** VerifyLog, version 0. It is Highwater's own, for followers with a damaged log. */
import { SECOND_LEVEL } from '@highwater/metadata';
import { ErrorCode, VerifyLog } from '@highwater/protocol';
import { type Handler, handler } from '@highwater/transport';
import { errorCodeOf } from '../partition/log-errors.ts';
import { fromLevel, type Services } from '../requests/services.ts';

const STEP_BYTES = 4 * 1024 * 1024;

export function verifyLogHandler(services: Services): Handler {
  const { authorizer, metadata, replicas } = services;
  return handler(
    VerifyLog,
    async ({ topicId, index, currentLeaderEpoch, offset, committedEpoch }, { peer }) => {
      const denial = authorizer.mayFetchAsFollower(peer)
        ? undefined
        : authorizer.accessOf(peer).refusal('ALTER', 'CLUSTER');
      if (denial !== undefined) return denial;
      const topic = metadata.cluster.topicsById.get(topicId);
      const leadership = replicas.leadershipForFollower(topic, index, currentLeaderEpoch);
      if (typeof leadership === 'number') return { errorCode: leadership };
      const { log } = leadership;
      try {
        const { nextOffset, damagedOffset } = await log.verify(
          Math.max(offset, log.logStartOffset),
          STEP_BYTES,
        );
        if (leadership.hasEnded) return { errorCode: ErrorCode.NOT_LEADER_OR_FOLLOWER };
        if (damagedOffset !== undefined) replicas.get(topicId, index)?.markDamaged(damagedOffset);
        const epochEndOffset = log.endOffsetForEpoch(committedEpoch)?.endOffset ?? -1;
        return {
          nextOffset,
          isDamaged: damagedOffset !== undefined,
          logStartOffset: log.logStartOffset,
          epochEndOffset,
        };
      } catch (error) {
        return { errorCode: errorCodeOf(error) };
      }
    },
    fromLevel(services, SECOND_LEVEL),
  );
}
