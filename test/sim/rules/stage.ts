/** What every scenario starts from: brokers A, B and C hold the one partition of topic `t`, and A leads it. */
import { FetchMetadata, type PartitionState, setting } from '@highwater/metadata';
import { AlterPartitionReassignments, ElectLeaders, ErrorCode, Fetch } from '@highwater/protocol';
import { expect } from 'vitest';
import type { ProduceOptions, Target } from '../cluster/raw-client.ts';
import type { Settings } from '../cluster/services.ts';
import {
  type BrokerNode,
  type ClusterOptions,
  type ControllerNode,
  SimCluster,
  simulate,
  type Simulation,
} from '../index.ts';

/** A script fixes the faults, and the seed the timing around them. SCENARIO_SEEDS tries more timings. */
const SEED_COUNT = Number(process.env.SCENARIO_SEEDS ?? 2);
const PREFERRED_ELECTION = 0;

export const LAG_MS = 2_000;
export const SHORT_LAG = { settings: { 'replica.lag.time.max.ms': String(LAG_MS) } };

/** Without it, a replica syncs as soon as no other machine is in the ISR. */
export const NEVER_SYNCED = { topicSettings: { 'flush.messages': setting.LONG_MAX } };

export interface Setup extends ClusterOptions {
  readonly replicas?: readonly number[];
  readonly topicSettings?: Settings;
  readonly beforeStart?: (cluster: SimCluster) => void;
}

type Script = (stage: Stage) => Promise<void>;

interface Reply {
  readonly errorCode: number;
  readonly baseOffset: number;
}

export interface Sending {
  /** Undefined until the broker has answered. */
  reply: Reply | undefined;
  readonly done: Promise<Reply>;
}

export interface Hold {
  release(): void;
}

export const ackedAt = (baseOffset: number): Reply => ({ errorCode: ErrorCode.NONE, baseOffset });
export const refused = (errorCode: number): Reply => ({ errorCode, baseOffset: -1 });

/** `series('m', 3)` is m0, m1 and m2. */
export function series(prefix: string, count: number): string[] {
  return Array.from({ length: count }, (_, index) => `${prefix}${index}`);
}

/** The body of a test. The simulator's invariants are checked after every event, beside what the script expects. */
export function scenario(...args: [Script] | [Setup, Script]): () => Promise<void> {
  const [setup, script] = args.length === 1 ? [{}, args[0]] : args;
  const { replicas = [1, 2, 3], topicSettings, beforeStart, ...options }: Setup = setup;
  // Leadership stays where the script puts it.
  const settings = { 'auto.leader.rebalance.enable': 'false', ...options.settings };
  return async () => {
    for (let seed = 1; seed <= SEED_COUNT; seed++) {
      await simulate(seed, async (sim) => {
        const cluster = new SimCluster(sim, { ...options, settings });
        beforeStart?.(cluster);
        await cluster.start();
        await cluster.createTopic('t', { replicas: [replicas], settings: topicSettings });
        await script(new Stage(sim, cluster));
      });
    }
  };
}

/** Its functions may be taken off it by destructuring. */
export class Stage {
  readonly sim: Simulation;
  readonly cluster: SimCluster;
  readonly a: BrokerNode;
  readonly b: BrokerNode;
  readonly c: BrokerNode;
  /** The one that was active at the start. */
  readonly controller: ControllerNode;

  constructor(sim: Simulation, cluster: SimCluster) {
    const controller = cluster.activeController;
    if (controller === undefined) throw new Error('The cluster started without an active controller');
    this.sim = sim;
    this.cluster = cluster;
    this.controller = controller;
    [this.a, this.b, this.c] = [cluster.broker(1), cluster.broker(2), cluster.broker(3)];
  }

  readonly partition = (): PartitionState => this.cluster.partition('t');

  /** Sends one batch, by default at acks=all, and does not wait. */
  readonly send = (target: Target, values: readonly string[], options: ProduceOptions = {}): Sending => {
    const sent = this.sim.client.produce(target, 't', values, { timeoutMs: 100_000, ...options });
    const sending: Sending = { reply: undefined, done: sent.then((reply) => (sending.reply = reply)) };
    return sending;
  };

  /** Sends one batch, and expects it to be acknowledged. */
  readonly write = async (
    target: Target,
    values: readonly string[],
    options?: ProduceOptions,
  ): Promise<void> => {
    expect((await this.send(target, values, options).done).errorCode).toBe(ErrorCode.NONE);
  };

  /** What a consumer sees. */
  readonly read = (broker: BrokerNode): Promise<string[]> =>
    this.sim.client.readAll(broker, 't', { offset: broker.log('t')?.logStartOffset });

  /** Writes a batch every `intervalMs` on one connection, until `stop`, which gives the values that were sent. */
  readonly load = async (
    leader: BrokerNode,
    intervalMs: number,
    options?: ProduceOptions,
  ): Promise<{ readonly acked: string[]; stop(): Promise<string[]> }> => {
    const connection = await this.sim.client.connect(leader);
    const [sent, acked]: [string[], string[]] = [[], []];
    const replies: Promise<unknown>[] = [];
    const next = (): void => {
      const value = `load${sent.length}`;
      const { done } = this.send(connection, [value], options);
      sent.push(value);
      replies.push(done.then(({ errorCode }) => errorCode === ErrorCode.NONE && acked.push(value)));
      timer = this.sim.world.after(intervalMs, next);
    };
    let timer = this.sim.world.after(0, next);
    const stop = async (): Promise<string[]> => {
      timer.cancel();
      await Promise.all(replies);
      return sent;
    };
    return { acked, stop };
  };

  /** Stops these brokers' fetching, and leaves them running and unfenced. */
  readonly stall = (...followers: BrokerNode[]): Hold => {
    const rules = followers.flatMap((follower) => [
      this.sim.network.hold({ from: follower, api: Fetch, kind: 'request' }),
      this.sim.network.hold({ to: follower, api: Fetch, kind: 'response' }),
    ]);
    return { release: () => rules.forEach((rule) => rule.release()) };
  };

  /** Keeps every later change of the metadata from a broker, whose heartbeats go on. */
  readonly hideMetadataFrom = (broker: BrokerNode): Hold =>
    this.sim.network.hold({ to: broker, api: FetchMetadata, kind: 'response' });

  readonly untilLeader = (broker: BrokerNode): Promise<void> =>
    this.#until(`${broker.name} to lead`, () => this.cluster.leader('t') === broker);

  /** Also waits for the leader to have heard. */
  readonly untilIsr = (...members: BrokerNode[]): Promise<void> => {
    const ids = members
      .map(({ id }) => id)
      .sort()
      .join();
    const isrOfLeader = (): readonly number[] => this.cluster.leader('t')?.replica('t')?.state.isr ?? [];
    return this.#until(`the ISR to be ${ids}`, () => isrOfLeader().toSorted().join() === ids);
  };

  readonly untilHighWatermark = (offset: number, ...brokers: BrokerNode[]): Promise<void> =>
    this.#until(`a high watermark of ${offset}`, () =>
      brokers.every((broker) => broker.log('t')?.highWatermark === offset),
    );

  readonly reassign = async (via: BrokerNode, replicas: readonly number[]): Promise<void> => {
    const topics = [{ name: 't', partitions: [{ partitionIndex: 0, replicas }] }];
    const { responses } = await this.sim.client.request(via, AlterPartitionReassignments, { topics });
    expect(responses[0]?.partitions[0]?.errorCode).toBe(ErrorCode.NONE);
  };

  /** Makes an ISR member the leader, as an operator would. The ISR stays as it is. */
  readonly handTo = async (broker: BrokerNode): Promise<void> => {
    await this.reassign(broker, [broker.id, ...this.partition().replicas.filter((id) => id !== broker.id)]);
    const topicPartitions = [{ topic: 't', partitions: [0] }];
    await this.sim.client.request(broker, ElectLeaders, {
      electionType: PREFERRED_ELECTION,
      topicPartitions,
    });
    await this.untilLeader(broker);
  };

  /** Waits for every replica to be in sync, and expects the same bytes on each and `values` for a consumer. */
  readonly expectEverywhere = async (values: readonly string[]): Promise<void> => {
    const replicas = (): BrokerNode[] => this.partition().replicas.map((id) => this.cluster.broker(id));
    await this.#until('every replica to be in sync', () => {
      const endOffset = this.cluster.leader('t')?.log('t')?.logEndOffset;
      return replicas().every(
        (broker) =>
          endOffset !== undefined &&
          this.partition().isr.includes(broker.id) &&
          broker.replica('t')?.isDamaged === false &&
          broker.log('t')?.highWatermark === endOffset,
      );
    });
    const leader = this.cluster.broker(this.partition().leader);
    const bytes = await leader.bytes('t');
    for (const broker of replicas())
      expect((await broker.bytes('t')).equals(bytes), `${broker.name} has the leader's bytes`).toBe(true);
    expect(await this.read(leader)).toEqual(values);
  };

  #until(what: string, condition: () => boolean): Promise<void> {
    return this.sim.until(condition, undefined, () => what);
  }
}
