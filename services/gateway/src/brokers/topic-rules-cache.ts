import { type Cluster, describeClientRules, KafkaError, type TopicDescription } from '@highwater/client';
import { rulesOf, type TopicRules } from '@highwater/record-formats';
import { CHANGE_TIMEOUT_MS } from '../limits.ts';
import { Problem } from '../problem.ts';
import { brokerSetting } from './broker-setting.ts';

const MAX_AGE_MS = 2_000;
const MAX_TOPICS = 10_000;

/** Spares each produce two questions to the brokers. */
export class TopicRulesCache {
  readonly #cluster: Cluster;
  /** Oldest first. */
  readonly #entries = new Map<string, { rules: TopicRules; expiresAtMs: number }>();
  readonly #loading = new Map<string, Promise<TopicRules>>();

  constructor(cluster: Cluster) {
    this.#cluster = cluster;
  }

  cached(topic: string): TopicRules | undefined {
    const entry = this.#entries.get(topic);
    return entry !== undefined && performance.now() < entry.expiresAtMs ? entry.rules : undefined;
  }

  /** Asks the brokers, who create the topic if it is missing and they may. Concurrent calls share the answer. */
  load(topic: string): Promise<TopicRules> {
    let loading = this.#loading.get(topic);
    if (loading === undefined) {
      loading = this.#fetch(topic).finally(() => this.#loading.delete(topic));
      this.#loading.set(topic, loading);
    }
    return loading;
  }

  forget(topic: string): void {
    this.#entries.delete(topic);
  }

  async #fetch(topic: string): Promise<TopicRules> {
    const description = await this.#findOrCreate(topic);
    const rules = rulesOf(description, await describeClientRules(this.#cluster, { topic }));
    this.forget(topic);
    for (const oldest of this.#entries.keys()) {
      if (this.#entries.size < MAX_TOPICS) break;
      this.forget(oldest);
    }
    this.#entries.set(topic, { rules, expiresAtMs: performance.now() + MAX_AGE_MS });
    return rules;
  }

  async #findOrCreate(topic: string): Promise<TopicDescription> {
    try {
      return await this.#cluster.topic(topic, { maxAgeMs: 0 });
    } catch (error) {
      if (!(error instanceof KafkaError) || error.code !== 'UNKNOWN_TOPIC_OR_PARTITION') throw error;
    }
    // Asked to create a topic, a broker that will not answers just like one that has not finished.
    if ((await brokerSetting(this.#cluster, 'auto.create.topics.enable')) === 'false') {
      throw new Problem(
        'topic_not_found',
        `Topic "${topic}" does not exist, and the brokers have auto.create.topics.enable off. Create it with POST /v1/topics.`,
      );
    }
    return this.#cluster.topic(topic, { create: true, maxAgeMs: 0, timeoutMs: CHANGE_TIMEOUT_MS });
  }
}
