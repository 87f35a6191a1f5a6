import { NO_LEADER, type PartitionState } from '@highwater/metadata';
import { type ElectLeaders, ErrorCode, type RequestOf, type ResponseInit } from '@highwater/protocol';
import {
  type Decision,
  GRANTED,
  isRefusal,
  type Refusal,
  refuse,
  type Situation,
} from '../decisions/decision.ts';
import { uncleanWinner } from '../decisions/elections.ts';
import { nextPartitions, outlookOf, type Wish } from '../decisions/next-partition.ts';
import { findPartition } from './checks.ts';

type Election = (situation: Situation, partition: PartitionState) => Wish | Refusal;

const preferred: Election = (_situation, { replicas: [first = NO_LEADER], leader, isr }) => {
  if (first === leader) return refuse(ErrorCode.ELECTION_NOT_NEEDED, 'The preferred replica already leads');
  if (isr.includes(first)) return { preferredLeader: first };
  return refuse(
    ErrorCode.PREFERRED_LEADER_NOT_AVAILABLE,
    `The preferred replica, broker ${first}, is not in sync`,
  );
};

const unclean: Election = (situation, partition) => {
  if (partition.leader !== NO_LEADER)
    return refuse(ErrorCode.ELECTION_NOT_NEEDED, 'The partition has a leader');
  const lastResort = uncleanWinner(situation, partition);
  if (lastResort !== undefined) return { lastResort, acceptsLoss: true };
  return refuse(ErrorCode.ELIGIBLE_LEADERS_NOT_AVAILABLE, 'No replica of the partition is running');
};

/** By Kafka's numbers for the election types. */
const ELECTIONS = [preferred, unclean];

export function electLeaders(
  situation: Situation,
  { electionType, topicPartitions }: RequestOf<typeof ElectLeaders>,
): Decision<ResponseInit<typeof ElectLeaders>> {
  const { cluster } = situation;
  const elect = ELECTIONS[electionType];
  if (elect === undefined)
    return { reply: { errorCode: ErrorCode.INVALID_REQUEST, replicaElectionResults: [] } };
  const wanted =
    topicPartitions ??
    [...cluster.topicsByName].map(([topic, { partitions }]) => ({
      topic,
      partitions: partitions.map(({ index }) => index),
    }));

  const wishes = new Map<PartitionState, Wish>();
  const electOne = (topic: string, index: number): Refusal | undefined => {
    const partition = findPartition(cluster, topic, index);
    if (isRefusal(partition)) return partition;
    const wish = elect(situation, partition);
    if (isRefusal(wish)) return wish;
    wishes.set(partition, wish);
    return undefined;
  };
  const replicaElectionResults = wanted.map(({ topic, partitions }) => ({
    topic,
    partitionResult: partitions
      .map((partitionId) => ({ partitionId, ...(electOne(topic, partitionId) ?? GRANTED) }))
      .filter(({ errorCode }) => topicPartitions !== null || errorCode !== ErrorCode.ELECTION_NOT_NEEDED),
  }));
  const partitions = nextPartitions(wishes.keys(), outlookOf(cluster), (partition) => wishes.get(partition));
  return { change: partitions.length > 0 ? { partitions } : undefined, reply: { replicaElectionResults } };
}
