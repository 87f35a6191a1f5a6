/** Kafka's ConsumerProtocol: what members tell each other through the coordinator, which only passes it on. */
import {
  ConsumerAssignment,
  ConsumerSubscription,
  decodeEmbedded,
  embeddedVersion,
  type Struct,
  type StructInit,
  type wire,
} from '@highwater/protocol';
import { byTopic } from '../partitions.ts';
import type { TopicPartition } from '../types.ts';

export const PROTOCOL_TYPE = 'consumer';
const VERSION = ConsumerSubscription.maxVersion;
const VERSION_BYTES = 2;
const NO_GENERATION = -1;

export interface Subscription {
  readonly topics: readonly string[];
  /** What a cooperative member keeps reading during the rebalance. */
  readonly owned: readonly TopicPartition[];
  /** The generation in which it was given those. */
  readonly generationId: number | undefined;
}

export function encodeSubscription(subscription: Subscription, assignor: string): Buffer {
  const { topics, owned, generationId = NO_GENERATION } = subscription;
  // Before version 2 had a field for it, Java's cooperative assignor kept the generation here.
  const userData = assignor === 'cooperative-sticky' ? Buffer.alloc(4) : null;
  userData?.writeInt32BE(generationId);
  return encode(ConsumerSubscription, { topics, userData, ownedPartitions: toList(owned), generationId });
}

/** Never throws: a member whose bytes cannot be read subscribes to nothing, and so cannot stop its group. */
export function decodeSubscription(buffer: Buffer): Subscription {
  // Some clients put their assignor's own version in front of the layout of version 0.
  for (const version of [embeddedVersion(buffer), 0]) {
    const decoded = decodeEmbedded(ConsumerSubscription, buffer, version);
    if (decoded === undefined) continue;
    const { topics, userData, ownedPartitions } = decoded;
    const generationId =
      version < 2 && userData?.length === 4 ? userData.readInt32BE() : decoded.generationId;
    return {
      topics: [...new Set(topics)],
      owned: fromList(ownedPartitions),
      generationId: generationId < 0 ? undefined : generationId,
    };
  }
  return { topics: [], owned: [], generationId: undefined };
}

export function encodeAssignment(partitions: readonly TopicPartition[]): Buffer {
  return encode(ConsumerAssignment, { assignedPartitions: toList(partitions), userData: null });
}

/** A member that the leader left out gets no bytes at all. Throws `DecodeError`. */
export function decodeAssignment(buffer: Buffer): TopicPartition[] {
  if (buffer.length === 0) return [];
  const decoded = ConsumerAssignment.decode(buffer.subarray(VERSION_BYTES), embeddedVersion(buffer));
  return fromList(decoded.assignedPartitions);
}

function encode<F extends wire.Fields>(struct: Struct<F>, value: StructInit<Struct<F>>): Buffer {
  return Buffer.concat([Buffer.from([0, VERSION]), struct.encode(value, VERSION)]);
}

function toList(partitions: readonly TopicPartition[]): { name: string; partitions: number[] }[] {
  return byTopic(partitions, ({ partition }) => partition);
}

function fromList(list: readonly { name: string; partitions: number[] }[]): TopicPartition[] {
  return list.flatMap(({ name, partitions }) => partitions.map((partition) => ({ topic: name, partition })));
}
