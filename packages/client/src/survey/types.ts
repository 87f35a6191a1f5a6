import type { Api, RequestInit, ResponseOf } from '@highwater/protocol';
import type { TopicPartition } from '../types.ts';

/** Sends one request to one broker, once. */
export type Ask = <A extends Api>(api: A, body: RequestInit<A>) => Promise<ResponseOf<A>>;

/** A partition, as the survey's metadata describes it. */
export interface Place extends TopicPartition {
  readonly topicId: string;
  readonly leader: number | null;
  readonly leaderEpoch: number;
}
