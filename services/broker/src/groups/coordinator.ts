import {
  dynamicSettingsOf,
  effectiveMinIsr,
  OFFSETS_TOPIC,
  type PartitionState,
  resolveTopicConfig,
} from '@highwater/metadata';
import { CreateTopics, ErrorCode } from '@highwater/protocol';
import type { BrokerContext } from '../context.ts';
import type { ControllerRequests } from '../control/controller-requests.ts';
import type { Leadership } from '../partition/leadership.ts';
import type { Replica } from '../partition/replica.ts';
import type { Replicas } from '../partition/replicas.ts';
import { GroupMemory } from './group-memory.ts';
import { type Decide, type Outcome, Shard } from './shard.ts';
import type { Reflection } from './uncommitted-groups.ts';

const CREATE_TIMEOUT_MS = 2_000;
/** Room for the largest decision, yet little to replay before a segment can be compacted. */
const SEGMENT_BYTES = 16 * 1024 * 1024;

/** Finds each group's shard. A group's coordinator is whichever broker leads its partition of the offsets topic. */
export class GroupCoordinator {
  readonly #context: BrokerContext;
  readonly #replicas: () => Replicas;
  readonly #controller: ControllerRequests;
  readonly #shards = new WeakMap<Leadership, Shard>();
  readonly #memory: GroupMemory;
  #creating: Promise<string | undefined> | undefined;
  #lastProblem: string | undefined;

  constructor(context: BrokerContext, replicas: () => Replicas, controller: ControllerRequests) {
    this.#context = context;
    this.#replicas = replicas;
    this.#controller = controller;
    this.#memory = new GroupMemory(context.limits.maxGroupBytes, context.clock, () =>
      this.shards().flatMap((shard) => [...(shard?.groups() ?? [])]),
    );
  }

  /** Starts loading at once, so that sessions run and offsets expire whether or not anyone asks. */
  onLeadership(replica: Replica, leadership: Leadership): void {
    if (this.#context.metadata.cluster.topicsById.get(replica.state.topicId)?.name !== OFFSETS_TOPIC) return;
    this.#shards.set(leadership, new Shard(this.#context, leadership, replica.name, this.#memory));
  }

  /** Kafka's choice: Java's `hashCode` of the group's id. */
  partitionOf(groupId: string): PartitionState | undefined {
    const partitions = this.#partitions;
    let hash = 0;
    for (let at = 0; at < groupId.length; at++) hash = (Math.imul(hash, 31) + groupId.charCodeAt(at)) | 0;
    return partitions[(hash === -(2 ** 31) ? 0 : Math.abs(hash)) % partitions.length];
  }

  /** Whether the metadata shows too few replicas in sync for the group's coordinator to store anything. */
  isBelowMinIsr(groupId: string): boolean {
    const { brokerId, metadata, settings } = this.#context;
    const topic = metadata.cluster.topicsByName.get(OFFSETS_TOPIC);
    const partition = this.partitionOf(groupId);
    if (topic === undefined || partition === undefined || partition.isr.length === partition.replicas.length)
      return false;
    const defaults = new Map([...settings, ...dynamicSettingsOf(metadata.cluster, brokerId)]);
    const { minInsyncReplicas } = resolveTopicConfig(topic.settings, defaults);
    return partition.isr.length < effectiveMinIsr(minInsyncReplicas, partition);
  }

  shardOf(groupId: string): Shard | undefined {
    const partition = this.partitionOf(groupId);
    return partition && this.#shardOn(partition);
  }

  /** One for each partition that this broker should lead: undefined if it is not yet doing so. */
  shards(): (Shard | undefined)[] {
    return this.#partitions
      .filter(({ leader }) => leader === this.#context.brokerId)
      .map((one) => this.#shardOn(one));
  }

  async decide<Reply>(
    groupId: string,
    decide: Decide<Reply>,
    reflection?: Reflection,
  ): Promise<Outcome<Reply>> {
    return (
      (await this.shardOf(groupId)?.decide(groupId, decide, reflection)) ?? {
        errorCode: ErrorCode.NOT_COORDINATOR,
      }
    );
  }

  /** Creates the offsets topic if it is missing. Returns why it could not. */
  async ensureTopic(): Promise<string | undefined> {
    if (this.#partitions.length > 0) return undefined;
    return (this.#creating ??= this.#createTopic().finally(() => (this.#creating = undefined)));
  }

  get #partitions(): readonly PartitionState[] {
    return this.#context.metadata.cluster.topicsByName.get(OFFSETS_TOPIC)?.partitions ?? [];
  }

  #shardOn({ topicId, index }: PartitionState): Shard | undefined {
    const leadership = this.#replicas().get(topicId, index)?.leadership;
    // A leader that is cut off may have been replaced, and its groups may have moved on.
    return leadership?.isCutOff === false ? this.#shards.get(leadership) : undefined;
  }

  async #createTopic(): Promise<string | undefined> {
    const { config, logger } = this.#context;
    const settings = {
      'cleanup.policy': 'compact',
      'segment.bytes': String(SEGMENT_BYTES),
      'unclean.leader.election.enable': 'false',
    };
    const topic = {
      name: OFFSETS_TOPIC,
      numPartitions: config.offsetsTopicNumPartitions,
      replicationFactor: config.offsetsTopicReplicationFactor,
      assignments: [],
      configs: Object.entries(settings).map(([name, value]) => ({ name, value })),
    };
    const result = await this.#controller.forward(CreateTopics, { topics: [topic] }, CREATE_TIMEOUT_MS);
    await this.#replicas().whenOpen();
    if (this.#partitions.length > 0) return undefined;
    const cause = 'failure' in result ? result.failure.errorMessage : result.response.topics[0]?.errorMessage;
    const problem = `${OFFSETS_TOPIC} cannot be created with offsets.topic.replication.factor=${topic.replicationFactor}: ${cause ?? 'no answer yet'}`;
    if (problem !== this.#lastProblem) logger.warn({ problem }, 'consumer groups are not available');
    return (this.#lastProblem = problem);
  }
}
