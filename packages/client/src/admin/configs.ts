import {
  DescribeConfigs,
  ErrorCode,
  IncrementalAlterConfigs,
  type RequestInit,
  type ResponseOf,
} from '@highwater/protocol';
import { checkTopicName } from '../cluster/cluster.ts';
import { type BrokerResult, checkResult, nameTopic } from '../errors.ts';
import { checkNames, integer, show } from '../options.ts';
import type { AdminCall } from './admin-call.ts';
import { checkTopicResult } from './topic-changes.ts';
import type { ConfigChanges, ConfigEntry, ConfigResource } from './types.ts';

const TOPIC_RESOURCE = 2;
const BROKER_RESOURCE = 4;
const SET = 0;
const DELETE = 1;

/** By Kafka's ids, which tell apart three ways to set something for a broker. */
const SOURCES: readonly ConfigEntry['source'][] = [
  'unknown',
  'topic',
  'broker',
  'broker',
  'broker',
  'default',
];

interface Target {
  readonly resourceType: number;
  readonly resourceName: string;
  /** Kafka's id for the source of a value that was set on this very resource. */
  readonly ownSource: number;
  /** The one broker that can answer, if not any. */
  readonly brokerId?: number;
  readonly subject: string;
}

export async function describeConfigs(
  call: AdminCall,
  resource: ConfigResource,
  { onlyClientRules = false, creationGraceMs = 0 } = {},
): Promise<ConfigEntry[]> {
  const { cluster, lifetime, timeoutMs } = call;
  const target = targetOf('describeConfigs', resource);
  const body = { ...describing(target), onlyClientRules };
  const { clock } = cluster.settings;
  const graceEndsAtMs = clock.monotonicMs() + creationGraceMs;
  const { configs } = await lifetime.retry('Describing settings', timeoutMs, async () => {
    const { results } =
      target.brokerId === undefined
        ? await cluster.requestAny(DescribeConfigs, body)
        : await cluster.request(await call.liveBroker(target.brokerId), DescribeConfigs, body);
    // Unlike `checkTarget`, `checkResult` has an unknown topic asked for again.
    if (clock.monotonicMs() < graceEndsAtMs && results[0]?.errorCode === ErrorCode.UNKNOWN_TOPIC_OR_PARTITION)
      checkResult(nameTopic(target.resourceName), results[0]);
    return checkTarget(target, results[0]);
  });
  return configs
    .map(({ name, value, configSource }) => ({ name, value, source: SOURCES[configSource] ?? 'unknown' }))
    .sort((a, b) => (a.name < b.name ? -1 : 1));
}

export async function alterConfigs(
  call: AdminCall,
  resource: ConfigResource,
  changes: ConfigChanges,
  validateOnly: boolean,
): Promise<void> {
  const { cluster, lifetime, timeoutMs } = call;
  const target = targetOf('alterConfigs', resource);
  const { resourceType, resourceName, brokerId } = target;
  const configs = checkChanges(changes);
  const body = { resources: [{ resourceType, resourceName, configs }], validateOnly };
  const told = await lifetime.retry('Changing settings', timeoutMs, async (signal) => {
    // Kafka checks a broker's settings on that broker, before it forwards them.
    const via =
      brokerId === undefined ? (await cluster.fetchMetadata([])).answeredBy : await call.liveBroker(brokerId);
    checkTarget(target, (await call.requestAlone(via, IncrementalAlterConfigs, body, signal)).responses[0]);
    return brokerId === undefined ? cluster.cachedBrokers : [via];
  });
  if (validateOnly) return;

  const isCurrent = ({ results: [result] }: ResponseOf<typeof DescribeConfigs>): boolean =>
    configs.every(({ name, value }) => {
      const own = result?.configs.find(
        (entry) => entry.name === name && entry.configSource === target.ownSource,
      );
      return value === null ? own === undefined : own?.value === value;
    });
  await call.awaitBrokers(DescribeConfigs, describing(target), isCurrent, told);
}

function targetOf(owner: string, resource: ConfigResource): Target {
  checkNames(owner, resource, ['topic', 'broker']);
  if (Object.keys(resource).length !== 1) throw new TypeError(`${owner} needs either a topic or a broker`);
  if ('topic' in resource) {
    const { topic } = resource;
    checkTopicName(topic);
    return { resourceType: TOPIC_RESOURCE, resourceName: topic, ownSource: 1, subject: nameTopic(topic) };
  }
  const resourceType = BROKER_RESOURCE;
  if (resource.broker === 'all')
    return { resourceType, resourceName: '', ownSource: 3, subject: 'All brokers' };
  const brokerId = integer('broker', resource.broker, 0);
  return {
    resourceType,
    resourceName: String(brokerId),
    ownSource: 2,
    brokerId,
    subject: `Broker ${brokerId}`,
  };
}

function describing({ resourceType, resourceName }: Target): RequestInit<typeof DescribeConfigs> {
  return { resources: [{ resourceType, resourceName, configurationKeys: null }] };
}

function checkChanges(changes: unknown): { name: string; configOperation: number; value: string | null }[] {
  if (typeof changes !== 'object' || changes === null || Array.isArray(changes)) {
    throw new TypeError(`changes must be an object of settings, not ${show(changes)}`);
  }
  return Object.entries(changes).map(([name, value]: [string, unknown]) => {
    if (value === null) return { name, configOperation: DELETE, value };
    if (typeof value === 'string' || typeof value === 'number' || typeof value === 'boolean') {
      return { name, configOperation: SET, value: String(value) };
    }
    throw new TypeError(`${show(name)} must be a string, a number, a boolean or null, not ${show(value)}`);
  });
}

function checkTarget<Result extends BrokerResult>(target: Target, result: Result | undefined): Result {
  if (target.resourceType === TOPIC_RESOURCE) return checkTopicResult(target.resourceName, result);
  return checkResult(target.subject, result);
}
