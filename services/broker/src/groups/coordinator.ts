import { dynamicSettingsOf, effectiveMinIsr, OFFSETS_TOPIC, resolveTopicConfig } from '@highwater/metadata';
import type { BrokerContext } from '../context.ts';
import type { ControllerRequests } from '../control/controller-requests.ts';
import { InternalTopic } from '../coordinator/internal-topic.ts';
import { CoordinatorRuntime } from '../coordinator/runtime.ts';
import type { Decide, Outcome } from '../coordinator/state-machine.ts';
import type { Replicas } from '../partition/replicas.ts';
import type { GroupRecord } from './records.ts';
import type { Groups } from './state.ts';
import { groupStateMachine, keyOf } from './state-machine.ts';

/** The coordinator runtime on the offsets topic, which it creates when a group first needs it. */
export class GroupCoordinator extends CoordinatorRuntime<Groups> {
  readonly #context: BrokerContext;
  readonly #topic: InternalTopic;

  constructor(context: BrokerContext, replicas: () => Replicas, controller: ControllerRequests) {
    super({
      ...context,
      topic: OFFSETS_TOPIC,
      machine: groupStateMachine,
      maxMemoryBytes: context.limits.maxGroupBytes,
      commitTimeoutMs: context.config.offsetsCommitTimeoutMs,
    });
    this.#context = context;
    this.#topic = new InternalTopic(context, replicas, controller, {
      name: OFFSETS_TOPIC,
      numPartitions: context.config.offsetsTopicNumPartitions,
      replicationFactor: context.config.offsetsTopicReplicationFactor,
      replicationSetting: 'offsets.topic.replication.factor',
      users: 'consumer groups',
    });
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
  ensureTopic(): Promise<string | undefined> {
    return this.#topic.ensure();
  }
}
