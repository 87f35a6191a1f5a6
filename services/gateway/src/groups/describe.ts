/** A group's members, offsets and lag, whichever protocol it is used through. */
import { KafkaError, type LaggingOffset, LagMeter, type TopicPartition } from '@highwater/client';
import type { Caller } from '../auth/caller.ts';
import { onTopic } from '../auth/needs.ts';
import { PATIENCE_MS } from './survey.ts';
import { WorkerGroup } from './worker-group.ts';

const GROUPS_AT_ONCE = 16;

export interface MemberView {
  readonly id: string;
  readonly protocol: 'kafka' | 'http';
  readonly partitions: TopicPartition[];
  readonly clientId?: string;
  readonly clientHost?: string;
  readonly leaseExpiresAt?: string;
}

export interface GroupView {
  readonly name: string;
  readonly state: string;
  readonly members: MemberView[];
  readonly offsets: LaggingOffset[];
  readonly lag: number;
}

/** Describes groups for one request, looking each topic up once. */
export class GroupDescriber {
  readonly #caller: Caller;
  readonly #lagMeter: LagMeter;

  constructor(caller: Caller) {
    this.#caller = caller;
    this.#lagMeter = new LagMeter(caller.brokers.cluster, PATIENCE_MS);
  }

  async describe(name: string): Promise<GroupView> {
    const { admin } = this.#caller.brokers;
    const [{ state, members }, committed, leases] = await Promise.all([
      admin.describeGroup(name),
      admin.listGroupOffsets(name),
      new WorkerGroup(this.#caller, name).leases(),
    ]);
    const { offsets, lag } = await this.#lagMeter.measure(committed);
    const kafkaMembers = members.map(({ memberId: id, clientId, clientHost, assignment }): MemberView => {
      return { id, protocol: 'kafka', clientId, clientHost, partitions: [...assignment] };
    });
    const leased = new Set(leases.live.flatMap(({ partitions }) => partitions.map(({ topic }) => topic)));
    const visible = new Set(await this.#caller.filter([...leased], (topic) => onTopic('Describe', topic)));
    const workers = leases.live.map(({ serial, expiresAtMs, partitions }): MemberView => ({
      id: `lease-${serial}`,
      protocol: 'http',
      leaseExpiresAt: new Date(expiresAtMs).toISOString(),
      partitions: partitions.flatMap(({ topic, partition }) =>
        visible.has(topic) ? { topic, partition } : [],
      ),
    }));
    return {
      name,
      state: workers.length > 0 ? 'Stable' : state,
      members: [...kafkaMembers, ...workers],
      offsets,
      lag,
    };
  }

  /** A group that is deleted meanwhile is left out. */
  async describeAll(names: readonly string[]): Promise<GroupView[]> {
    const views: GroupView[] = [];
    for (let start = 0; start < names.length; start += GROUPS_AT_ONCE) {
      const described = names
        .slice(start, start + GROUPS_AT_ONCE)
        .map((name) => this.describe(name).catch(ignoring('GROUP_ID_NOT_FOUND')));
      views.push(...(await Promise.all(described)).flatMap((view) => view ?? []));
    }
    return views;
  }
}

function ignoring(code: string): (error: unknown) => undefined {
  return (error) => {
    if (error instanceof KafkaError && error.code === code) return undefined;
    throw error;
  };
}
