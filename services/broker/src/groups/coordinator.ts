import { dynamicSettingsOf, effectiveMinIsr, OFFSETS_TOPIC, resolveTopicConfig } from '@highwater/metadata';
import { CreateTopics } from '@highwater/protocol';
import type { BrokerContext } from '../context.ts';
import type { ControllerRequests } from '../control/controller-requests.ts';
import { CoordinatorRuntime } from '../coordinator/runtime.ts';
import type { Decide, Outcome } from '../coordinator/state-machine.ts';
import type { Replicas } from '../partition/replicas.ts';
import type { GroupRecord } from './records.ts';
import type { Groups } from './state.ts';
import { groupStateMachine, keyOf } from './state-machine.ts';

const CREATE_TIMEOUT_MS = 2_000;
/** Room for the largest decision, yet little to replay before a segment can be compacted. */
const SEGMENT_BYTES = 16 * 1024 * 1024;

/** The coordinator runtime on the offsets topic, which it creates when a group first needs it. */
export class GroupCoordinator extends CoordinatorRuntime<Groups> {
  readonly #context: BrokerContext;
  readonly #replicas: () => Replicas;
  readonly #controller: ControllerRequests;
  #creating: Promise<string | undefined> | undefined;
  #lastProblem: string | undefined;

  constructor(context: BrokerContext, replicas: () => Replicas, controller: ControllerRequests) {
    super({
      ...context,
      topic: OFFSETS_TOPIC,
      machine: groupStateMachine,
      maxMemoryBytes: context.limits.maxGroupBytes,
      commitTimeoutMs: context.config.offsetsCommitTimeoutMs,
    });
    this.#context = context;
    this.#replicas = replicas;
    this.#controller = controller;
  }

  /** Runs a decision on one group. `reads` are the kinds of its records that the reply can reveal. */
  decide<Request extends { readonly groupId: string }, Reply>(
    decide: Decide<Groups, Request, Reply>,
    request: Request,
    reads: readonly GroupRecord['kind'][] = ['group', 'offset'],
  ): Promise<Outcome<Reply>> {
    const { groupId } = request;
    const keys = reads.map((kind) => keyOf({ kind, groupId }));
    return this.submit(this.partitionOf(groupId)?.index, decide, request, keys);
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

  /** Creates the offsets topic if it is missing. Returns why it could not. */
  async ensureTopic(): Promise<string | undefined> {
    if (this.partitions.length > 0) return undefined;
    return (this.#creating ??= this.#createTopic().finally(() => (this.#creating = undefined)));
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
    if (this.partitions.length > 0) return undefined;
    const cause = 'failure' in result ? result.failure.errorMessage : result.response.topics[0]?.errorMessage;
    const problem = `${OFFSETS_TOPIC} cannot be created with offsets.topic.replication.factor=${topic.replicationFactor}: ${cause ?? 'no answer yet'}`;
    if (problem !== this.#lastProblem) logger.warn({ problem }, 'consumer groups are not available');
    return (this.#lastProblem = problem);
  }
}
