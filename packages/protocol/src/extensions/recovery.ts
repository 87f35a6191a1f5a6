/** Highwater's own APIs for replicas that have lost records. Brokers serve them from feature level 2 on. */
import { defineApi } from '../schema/api.ts';
import { array, bool, errorCode, int32, int64, string, uuid } from '../schema/wire.ts';

const versions = { minVersion: 0, maxVersion: 0, flexibleSince: 0 };

/**
 * Lists the partitions that can go on only by giving up committed records, and lets those in `accepted` do so.
 * It takes Alter on the cluster.
 */
export const AcceptLoss = defineApi({
  key: 20_010,
  name: 'AcceptLoss',
  ...versions,
  request: {
    /** From an earlier answer. One whose partition has changed since is passed over. */
    accepted: array({ topicId: uuid, index: int32, partitionEpoch: int32, leaderId: int32 }),
    timeoutMs: int32,
  },
  response: {
    errorCode,
    errorMessage: string.nullable().default(null),
    losses: array({
      topic: string,
      topicId: uuid,
      index: int32,
      partitionEpoch: int32,
      /** The broker whose log will be the partition's. */
      leaderId: int32,
      /** The first offset that is given up. */
      firstLostOffset: int64,
      /** Running brokers that will drop committed records, and where those end. */
      dropping: array({ brokerId: int32, endOffset: int64 }),
      /** Brokers that may hold more, and are down or run on another data folder. */
      absentBrokerIds: array(int32),
      isAccepted: bool,
    }).since(0),
  },
});

/** Has a leader read some of its log back, for a follower that wants to drop its own copy. Others need Alter on the cluster. */
export const VerifyLog = defineApi({
  key: 20_011,
  name: 'VerifyLog',
  ...versions,
  request: {
    topicId: uuid,
    index: int32,
    currentLeaderEpoch: int32,
    offset: int64,
    /** The epoch of the last record that the follower knows to be committed. */
    committedEpoch: int32,
  },
  response: {
    errorCode,
    /** Where to go on. It is at most `offset` once the log has no more. */
    nextOffset: int64.default(0),
    isDamaged: bool.default(false),
    logStartOffset: int64.default(0),
    /** Where `committedEpoch` ends in the leader's log, or -1 if the leader cannot say. */
    epochEndOffset: int64.default(-1),
  },
});
