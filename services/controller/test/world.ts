import { ClusterState, EMPTY_POSITION, LATEST_LEVEL, makeEntry, SUPPORTED_LEVELS } from '@highwater/metadata';
import { randomUuid } from '@highwater/protocol';
import { createTopics } from '../src/admin/create-topics.ts';
import { reviewLeaderless } from '../src/decisions/elections.ts';
import { reviewFeatureLevel } from '../src/decisions/feature-level.ts';
import { alterPartition, reviewFaultyReplicas } from '../src/decisions/isr.ts';
import { reviewFirstWrites } from '../src/decisions/losses.ts';
import { registerBroker, reviewFencing } from '../src/decisions/membership.ts';
import { reviewRetirements } from '../src/decisions/retirement.ts';
import { Sessions } from '../src/decisions/sessions.ts';

export const SESSION_TIMEOUT_MS = 3000;

/** A controller's decisions with no I/O round them: each change is applied as soon as it is decided. */
export class World {
  cluster = new ClusterState();
  sessions = new Sessions(SESSION_TIMEOUT_MS, 0);
  nowMs = 0;
  #seed = 1;
  #disks = new Map();
  #peers = new Map();
  random = () => (this.#seed = (this.#seed * 48271) % 2147483647) / 2147483647;

  /** `racks` has one entry a broker, whose ids count from 1. */
  constructor(racks = [null, null, null], featureLevel = LATEST_LEVEL) {
    this.apply({ clusterId: 'cluster', featureLevel });
    racks.forEach((rack, index) => this.start(index + 1, { rack }));
  }

  apply(change) {
    const { featureLevel } = this.cluster;
    if (change) this.cluster.apply(makeEntry(EMPTY_POSITION, 1, { featureLevel, ...change }).change);
    return change !== undefined;
  }

  /** Runs a decision, then whatever the controller would do of its own accord. */
  decide(decision, request) {
    const { change, reply } = decision(this, request);
    this.apply(change);
    this.review();
    return reply;
  }

  review() {
    const reviews = [
      reviewFencing,
      reviewFaultyReplicas,
      reviewLeaderless,
      reviewFirstWrites,
      reviewRetirements,
      reviewFeatureLevel,
    ];
    for (let round = 0; reviews.some((review) => this.apply(review(this))); round++) {
      if (round > 100) throw new Error('The reviews never settle');
    }
  }

  registration(brokerId, { clean = false, wiped = false, ...overrides } = {}) {
    const directoryId = (!wiped && this.#disks.get(brokerId)) || randomUuid(this.random);
    const previous = this.cluster.brokers.get(brokerId);
    return {
      brokerId,
      directoryId,
      incarnationId: randomUuid(this.random),
      rack: previous?.rack ?? null,
      endpoints: [{ listener: 'PLAINTEXT', host: `broker-${brokerId}`, port: 9092 }],
      minInsyncReplicas: 2,
      uncleanLeaderElection: false,
      clusterId: 'cluster',
      cleanShutdownEpoch: clean ? previous.brokerEpoch : 0,
      lostReplicas: [],
      ...SUPPORTED_LEVELS,
      ...overrides,
    };
  }

  /** Registers a new process and sends its first heartbeat. */
  start(brokerId, options) {
    const request = this.registration(brokerId, options);
    const reply = this.decide(registerBroker, request);
    if (reply.errorCode) throw new Error(reply.errorMessage);
    this.#disks.set(brokerId, request.directoryId);
    this.heartbeat(brokerId);
  }

  heartbeat(brokerId, fields = {}) {
    const broker = this.cluster.brokers.get(brokerId);
    const heartbeat = {
      ...this.sender(brokerId),
      metadataVersion: 0,
      wantsShutdown: false,
      faultyReplicas: [],
      logEnds: [],
      firstWritten: [],
      strandedReplicas: [],
      ...SUPPORTED_LEVELS,
      machineId: `machine-${brokerId}`,
      isDiskFull: false,
      ...fields,
    };
    if (!this.#peers.has(brokerId)) this.#peers.set(brokerId, {});
    this.sessions.hear(broker, heartbeat, this.#peers.get(brokerId), 0);
    this.review();
  }

  disconnect(brokerId) {
    this.sessions.disconnected(this.#peers.get(brokerId));
  }

  /** Lets time pass, with heartbeats from `brokerIds` only. */
  pass(durationMs, brokerIds = []) {
    for (const endMs = this.nowMs + durationMs; this.nowMs < endMs;) {
      this.sessions.advanceTo((this.nowMs += 100), 500);
      for (const id of brokerIds) this.heartbeat(id);
      this.review();
    }
  }

  /** Each in turn falls silent until it is fenced. */
  silence(...brokerIds) {
    for (const id of brokerIds) {
      this.sessions.expire(this.cluster.brokers.get(id));
      this.review();
    }
  }

  sender(brokerId) {
    return { brokerId, brokerEpoch: this.cluster.brokers.get(brokerId).brokerEpoch };
  }

  create(name, { replicas, settings = {}, ...fields } = {}) {
    const topic = {
      name,
      numPartitions: -1,
      replicationFactor: -1,
      assignments: replicas ? [{ partitionIndex: 0, brokerIds: replicas }] : [],
      configs: Object.entries(settings).map(([key, value]) => ({ name: key, value: String(value) })),
      ...fields,
    };
    return this.decide(createTopics, { topics: [topic], timeoutMs: 0, validateOnly: false }).topics[0];
  }

  partition(name = 't', index = 0) {
    return this.cluster.topicsByName.get(name).partitions[index];
  }

  proposal(isr, partition = this.partition()) {
    return {
      ...this.sender(partition.leader),
      proposals: [{ ...partition, isr: isr.map((id) => this.sender(id)) }],
    };
  }

  setIsr(isr, partition = this.partition()) {
    this.decide(alterPartition, this.proposal(isr, partition));
  }

  reportLogEnd(brokerId, lastBatchEpoch, offset, highWatermark = 0) {
    this.heartbeat(brokerId, {
      logEnds: [
        { ...this.partition(), end: offset === null ? null : { lastBatchEpoch, offset, highWatermark } },
      ],
    });
  }
}

/** Three brokers and a topic `t` with one partition, which broker 1 leads. */
export function worldWithTopic(settings = {}, racks = undefined) {
  const world = new World(racks);
  world.create('t', { replicas: [1, 2, 3], settings });
  return world;
}
