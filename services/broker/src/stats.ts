import type { Api } from '@highwater/protocol';
import { Histogram, LogQuota } from '@highwater/runtime';
import type { RegionTally } from '@highwater/transport';

/** Records that are expired on arrival are logged once a minute for a topic, and for this many topics. */
const MAX_EXPIRED_LINES = 10;
const EXPIRED_LOG_PERIOD_MS = 60_000;

/** A leadership holds its topic's, so that counting a batch takes no lookup. */
export class TopicTraffic {
  producedRecords = 0;
  producedBytes = 0;
  consumedBytes = 0;
  replicatedBytes = 0;
  expiredOnArrivalRecords = 0;
}

/** The refusals of one API that answers for each partition. */
export class Refusals {
  requestCount = 0;
  readonly partitionCountsByCode = new Map<number, number>();

  /** Call it once for a request in which partitions were refused. */
  add(refused: readonly { readonly errorCode: number }[]): void {
    this.requestCount++;
    const counts = this.partitionCountsByCode;
    for (const { errorCode } of refused) counts.set(errorCode, (counts.get(errorCode) ?? 0) + 1);
  }
}

/** What a broker counts as it works: plain numbers, which get their names and labels only at a scrape. */
export class BrokerStats {
  isrShrinkCount = 0;
  isrExpandCount = 0;
  refusedLoginCount = 0;
  denialCount = 0;
  readonly produceRefusals = new Refusals();
  readonly fetchRefusals = new Refusals();
  readonly sentRegions: RegionTally = { zeroCopyBytes: 0, copiedBytes: 0 };
  readonly expiredLogQuota = new LogQuota(MAX_EXPIRED_LINES, EXPIRED_LOG_PERIOD_MS);
  readonly syncSeconds = new Histogram();
  /** By API key. Only APIs that are served get here. */
  readonly #requests: ({ readonly api: Api; readonly seconds: Histogram } | undefined)[] = [];
  readonly #trafficByTopicId = new Map<string, TopicTraffic>();

  requestSeconds(api: Api): Histogram {
    return (this.#requests[api.key] ??= { api, seconds: new Histogram() }).seconds;
  }

  requests(): { readonly api: Api; readonly seconds: Histogram }[] {
    return this.#requests.filter((entry) => entry !== undefined);
  }

  trafficOf(topicId: string): TopicTraffic {
    const traffic = this.#trafficByTopicId.get(topicId) ?? new TopicTraffic();
    this.#trafficByTopicId.set(topicId, traffic);
    return traffic;
  }

  /** The broker holds no replica of the topic any more. */
  forgetTopic(topicId: string): void {
    this.#trafficByTopicId.delete(topicId);
  }

  countIsrChange(before: readonly number[], after: readonly number[]): void {
    for (const id of before) if (!after.includes(id)) this.isrShrinkCount++;
    for (const id of after) if (!before.includes(id)) this.isrExpandCount++;
  }
}
