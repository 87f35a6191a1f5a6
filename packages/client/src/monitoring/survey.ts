import { DescribeRecordTimes, ErrorCode, ListGroups } from '@highwater/protocol';
import { type BrokerGroups, checkCoverage } from '../admin/groups.ts';
import type { ClientOptions } from '../client-options.ts';
import { type Ask, Cluster } from '../cluster/cluster.ts';
import { countdown, inTime } from '../cluster/deadlines.ts';
import { CONSUMER_REPLICA_ID, requestOffsets, wireTimestamp } from '../cluster/list-offsets.ts';
import { asKafkaError } from '../errors.ts';
import { partitionKey } from '../partitions.ts';
import type { BrokerDescription, IsolationLevel } from '../types.ts';
import { type Observation, observeKnownBrokers } from './observe.ts';
import { askTimes, findTimes, type SurveyedPartition, type TimeQuestion } from './record-times.ts';
import { type SurveyedGroup, surveyGroups } from './survey-groups.ts';

/**
 * One snapshot of a whole cluster, in a few requests to each broker. Unlike `Admin` it never retries: what a broker
 * does not say is left out and noted in `problems`, and a broker that fails is not asked again. It shares no
 * cache or connection with an earlier survey, so nothing that it returns is old. Call `observe` first.
 */
export class Survey {
  readonly problems: string[] = [];
  readonly #cluster: Cluster;
  readonly #remainingMs: () => number;
  /** Those that have answered every request so far. */
  #brokers: readonly BrokerDescription[] = [];

  /** `timeoutMs` is for the whole survey, and `requestTimeoutMs` for each request. */
  constructor(options: ClientOptions, timeoutMs: number) {
    this.#cluster = new Cluster(options);
    this.#remainingMs = countdown(this.#cluster.settings.clock, timeoutMs);
  }

  /** Rejects with a `KafkaError` if no broker answers. */
  async reach(): Promise<void> {
    await this.#inTime('Asking for metadata', this.#cluster.fetchMetadata([]));
  }

  /** The brokers and every topic. Rejects with a `KafkaError` if no broker answers. */
  async observe(): Promise<Observation> {
    await this.reach();
    const patienceMs = this.#cluster.settings.requestTimeoutMs;
    const observing = observeKnownBrokers(this.#cluster, { patienceMs });
    const observation = await this.#inTime('Asking the brokers', observing, Infinity);
    for (const { id, failure } of observation.brokers)
      if (failure !== null) this.problems.push(`Broker ${id}: ${failure}`);
    this.#brokers = observation.brokers.filter(({ isFenced, failure }) => !isFenced && failure === null);
    return observation;
  }

  /** Whether the brokers say that they require a login, as only Highwater's do. */
  requiresLogin(): Promise<boolean> {
    const asking = this.#cluster.askAny((connection) => Promise.resolve(connection.requiresLogin));
    return this.#inTime('Connecting', asking);
  }

  /** The groups with their committed offsets, sorted by id. */
  async groups(): Promise<SurveyedGroup[]> {
    // A group that is changing coordinator can be on two brokers.
    const groups = new Map<string, SurveyedGroup>();
    const answers: BrokerGroups[] = [];
    await this.#withEach(this.#brokers, async (ask, { id: brokerId }) => {
      const listed = await ask(ListGroups, { includeCoverage: true });
      answers.push({ ...listed, brokerId });
      await surveyGroups(ask, listed, this.problems, (group) => groups.set(group.groupId, group));
    });
    await this.#inTime('Asking for metadata', checkCoverage(this.#cluster, answers)).catch((error: unknown) =>
      this.problems.push(asKafkaError(error).message),
    );
    return [...groups.values()].sort((a, b) => (a.groupId < b.groupId ? -1 : 1));
  }

  /** Where the partitions start or end, by `partitionKey`. */
  async offsets(
    partitions: readonly SurveyedPartition[],
    which: 'earliest' | 'latest',
    isolationLevel?: IsolationLevel,
  ): Promise<Map<string, number>> {
    const offsets = new Map<string, number>();
    await this.#withLeaders(partitions, async (ask, led) => {
      for (const answer of await requestOffsets(
        ask,
        led,
        wireTimestamp(which),
        CONSUMER_REPLICA_ID,
        isolationLevel,
      ))
        if (answer.errorCode === ErrorCode.NONE && !answer.isLowerBound)
          offsets.set(partitionKey(answer), answer.offset);
    });
    if (offsets.size < partitions.length)
      this.problems.push(
        `No leader gave the ${which} offset of ${partitions.length - offsets.size} partitions`,
      );
    return offsets;
  }

  /** Fills in each question's `times`. From a leader that cannot tell them, it reads about `maxBytes` at most. */
  async times(questions: readonly TimeQuestion[], maxBytes: number): Promise<void> {
    await this.#withLeaders(questions, async (ask, led, leader) => {
      const asking = this.#cluster.ask(leader, (connection) =>
        Promise.resolve(connection.serves(DescribeRecordTimes)),
      );
      await ((await this.#inTime('Connecting', asking)) ? askTimes(ask, led) : findTimes(ask, led, maxBytes));
    });
    const count = questions.filter(({ offsets, times }) => offsets.some((at) => !times.has(at))).length;
    if (count > 0) this.problems.push(`The next unread record was not read in ${count} partitions`);
  }

  close(): void {
    this.#cluster.close();
  }

  #withLeaders<Item extends SurveyedPartition>(
    items: readonly Item[],
    task: (ask: Ask, led: readonly Item[], leader: BrokerDescription) => Promise<void>,
  ): Promise<void> {
    const ledBy = (id: number): Item[] => items.filter(({ leader }) => leader === id);
    const leaders = this.#brokers.filter(({ id }) => items.some(({ leader }) => leader === id));
    return this.#withEach(leaders, (ask, leader) => task(ask, ledBy(leader.id), leader));
  }

  async #withEach(
    brokers: readonly BrokerDescription[],
    task: (ask: Ask, broker: BrokerDescription) => Promise<void>,
  ): Promise<void> {
    const askOne = async (broker: BrokerDescription): Promise<void> => {
      const ask: Ask = (api, body) => this.#inTime(api.name, this.#cluster.request(broker, api, body));
      try {
        await task(ask, broker);
      } catch (error) {
        this.#brokers = this.#brokers.filter((other) => other !== broker);
        this.problems.push(`Broker ${broker.id}: ${asKafkaError(error).message}`);
      }
    };
    await Promise.all(brokers.map(askOne));
  }

  #inTime<T>(
    action: string,
    asking: Promise<T>,
    maxMs = this.#cluster.settings.requestTimeoutMs,
  ): Promise<T> {
    return inTime(this.#cluster.settings.clock, action, Math.min(maxMs, this.#remainingMs()), asking);
  }
}
