import { randomInt } from 'node:crypto';
import type { TopicRules } from '@highwater/record-formats';
import type { Logger } from '@highwater/runtime';
import type { Caller } from '../../auth/caller.ts';
import type { Brokers } from '../../brokers/brokers.ts';
import { blameMissingBrokers } from '../../brokers/kafka-problem.ts';
import type { MediaType } from '../../http/media-type.ts';
import type { PostedRecords } from '../../http/posted-records.ts';
import { DEFAULT_IDEMPOTENCY_TTL_MS, MIB } from '../../limits.ts';
import { invalidParameter, Problem } from '../../problem.ts';
import type { UserQuota } from '../../user-quota.ts';
import type { ProduceOptions } from '../produce-body.ts';
import { KeyLifetime } from './key-lifetime.ts';
import { type KeyedRequest, type KeyedWorld, KeyedWrite } from './keyed-write.ts';
import type { LayoutTerms } from './layout.ts';
import type { RecordMetadata } from './outcome.ts';
import { ProducerIds } from './producer-ids.ts';
import { entryNameOf, fingerprintOf, parseIdempotencyKey } from './request-key.ts';

/** Larger batches would save little, and every reader would have to fetch them whole. */
const MAX_BATCH_BYTES = MIB;

export interface IdempotencyOptions {
  /** How long an Idempotency-Key lives, if the brokers allow. */
  readonly idempotencyTtlMs?: number | undefined;
}

export interface KeyedProduce {
  readonly topic: string;
  /** The Idempotency-Key header. */
  readonly header: string;
  readonly body: Buffer;
  readonly media: MediaType;
  readonly query: ProduceOptions & { readonly acks?: string };
  readonly posted: PostedRecords;
  readonly timeoutMs: number;
}

/** Serves one client's produces that have an Idempotency-Key. They share no batch with any other request. */
export class KeyedProducer {
  readonly #brokers: Brokers;
  readonly #ids: ProducerIds;
  readonly #lifetime: KeyLifetime;
  /** Of all users. */
  readonly #inProgress: UserQuota;

  constructor(brokers: Brokers, inProgress: UserQuota, options: IdempotencyOptions, logger: Logger) {
    this.#brokers = brokers;
    this.#inProgress = inProgress;
    this.#ids = new ProducerIds({
      clusterId: () => brokers.cluster.id,
      newProducerId: () => brokers.writer.newProducerId(),
    });
    this.#lifetime = new KeyLifetime(brokers, options.idempotencyTtlMs ?? DEFAULT_IDEMPOTENCY_TTL_MS, logger);
  }

  /** Returns the answer's JSON, or throws a `Problem`. */
  async produce(caller: Caller, request: KeyedProduce): Promise<string> {
    const key = parseIdempotencyKey(request.header);
    if ((request.query.acks ?? 'all') !== 'all') {
      throw invalidParameter(
        'An Idempotency-Key needs acks=all, since a record that only its leader holds can be lost. Leave out "acks".',
      );
    }
    if (this.#inProgress.availableTo(caller.user) < 1) {
      throw new Problem(
        'gateway_busy',
        'Too many requests with an Idempotency-Key are in progress. Try again shortly.',
      );
    }
    this.#inProgress.add(caller.user, 1);
    try {
      return JSON.stringify({ records: await this.#write(caller, key, request) });
    } finally {
      this.#inProgress.add(caller.user, -1);
    }
  }

  async #write(
    { user, store }: Caller,
    key: string,
    { topic, body, media, query, posted, timeoutMs }: KeyedProduce,
  ): Promise<RecordMetadata[]> {
    // Never from the cache: a plan outlives the request, and must not be made for a topic that has changed.
    const rules = await this.#brokers.rules.load(topic).catch(blameMissingBrokers);
    const lifetimeMs = await this.#lifetime.get();
    const { topicId } = rules;
    const world: KeyedWorld = {
      store,
      ids: this.#ids,
      send: (batches, leftMs) => this.#brokers.writer.write({ topic, topicId, batches, timeoutMs: leftMs }),
      nowMs: () => this.#brokers.clock.nowMs(),
    };
    const request: KeyedRequest = {
      entryName: entryNameOf({ user, topicId }, key),
      fingerprint: fingerprintOf(body, media, query),
      records: posted.records,
      timeoutMs,
      admit: () => {
        const refusal = posted.findRefusal(rules, this.#brokers.clock.nowMs());
        if (refusal !== undefined) throw refusal;
        return { terms: this.#termsFor(topic, rules), lifetimeMs };
      },
    };
    return new KeyedWrite(world, request).run();
  }

  #termsFor(topic: string, { partitionCount, maxMessageBytes }: TopicRules): LayoutTerms {
    const partitions = this.#brokers.cluster.cachedTopic(topic)?.partitions.slice(0, partitionCount) ?? [];
    const led = partitions.filter(({ leader }) => leader !== null);
    return {
      partitionCount,
      keylessPartition: led[randomInt(Math.max(led.length, 1))]?.partition ?? 0,
      maxBatchBytes: Math.min(maxMessageBytes, MAX_BATCH_BYTES),
    };
  }
}
