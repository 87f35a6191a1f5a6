/** A group's members, offsets and lag, whichever protocol it is used through. */
import { KafkaError, type TopicPartition } from '@highwater/client';
import type { Caller } from '../auth/caller.ts';
import { onTopic } from '../auth/needs.ts';
import { ledPartitions, peek } from './survey.ts';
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

export interface OffsetView extends TopicPartition {
  readonly offset: number;
  readonly highWatermark: number | null;
  readonly lag: number | null;
}

export interface GroupView {
  readonly name: string;
  readonly state: string;
  readonly members: MemberView[];
  readonly offsets: OffsetView[];
  readonly lag: number;
}

type Bounds = ReadonlyMap<number, { readonly startOffset: number; readonly highWatermark: number }>;

/** Describes groups for one request, looking each topic up once. */
export class GroupDescriber {
  readonly #caller: Caller;
  readonly #bounds = new Map<string, Promise<Bounds>>();

  constructor(caller: Caller) {
    this.#caller = caller;
  }

  async describe(name: string): Promise<GroupView> {
    const { admin } = this.#caller.brokers;
    const [{ state, members }, committed, leases] = await Promise.all([
      admin.describeGroup(name),
      admin.listGroupOffsets(name),
      new WorkerGroup(this.#caller, name).leases(),
    ]);
    const offsets = await Promise.all(
      committed.map(async ({ topic, partition, offset }): Promise<OffsetView> => {
        const bounds = (await this.#boundsOf(topic)).get(partition);
        // Records that retention has taken are not waiting for anyone.
        const lag = bounds && Math.max(0, bounds.highWatermark - Math.max(offset, bounds.startOffset));
        return { topic, partition, offset, highWatermark: bounds?.highWatermark ?? null, lag: lag ?? null };
      }),
    );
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
    const lag = offsets.reduce((sum, each) => sum + (each.lag ?? 0), 0);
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

  #boundsOf(topic: string): Promise<Bounds> {
    const bounds = this.#bounds.get(topic) ?? this.#findBounds(topic);
    this.#bounds.set(topic, bounds);
    return bounds;
  }

  async #findBounds(name: string): Promise<Bounds> {
    const { brokers } = this.#caller;
    const topic = await brokers.cluster
      .topic(name, { maxAgeMs: 0 })
      .catch(ignoring('UNKNOWN_TOPIC_OR_PARTITION'));
    if (topic === undefined) return new Map();
    const led = ledPartitions(topic);
    const [starts, ends] = await Promise.all([
      peek(brokers, topic, led, 'earliest'),
      peek(brokers, topic, led, 'latest'),
    ]);
    const startOffsets = new Map(starts.map(({ partition, offset }) => [partition, offset]));
    return new Map(
      ends.map(({ partition, offset }) => [
        partition,
        { startOffset: startOffsets.get(partition) ?? 0, highWatermark: offset },
      ]),
    );
  }
}

function ignoring(code: string): (error: unknown) => undefined {
  return (error) => {
    if (error instanceof KafkaError && error.code === code) return undefined;
    throw error;
  };
}
