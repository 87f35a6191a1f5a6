/** The settings of topics and brokers as Kafka's protocol describes them, each with where its value comes from. */
import {
  ALL_BROKERS,
  ALL_TOPIC_SETTINGS,
  DYNAMIC_BROKER_SETTINGS,
  INTERNAL_SEGMENT_BYTES,
  quote,
  RESOURCE_TYPE,
  type Setting,
  topicNameProblem,
  withMilliseconds,
} from '@highwater/metadata';
import { type DescribeConfigs, ErrorCode, type ResponseOf } from '@highwater/protocol';
import { BROKER_SETTINGS } from '../config.ts';
import type { Failure } from '../control/controller-requests.ts';
import type { Access, Operation } from '../security/access.ts';
import type { Services } from './services.ts';

export type ConfigResource = { readonly resourceType: number; readonly resourceName: string };
type Described = ResponseOf<typeof DescribeConfigs>['results'][number]['configs'][number];
type Source = Described['synonyms'][number];

const SOURCE = { topic: 1, dynamicBroker: 2, allBrokers: 3, staticBroker: 4, default: 5 } as const;
const TYPE = { boolean: 1, string: 2, int: 3, long: 5, double: 6, list: 7 } as const;

/** A broker's settings count as the cluster's. */
export function configRefusal(
  access: Access,
  operation: Operation,
  { resourceType, resourceName }: ConfigResource,
): Failure | undefined {
  return resourceType === RESOURCE_TYPE.topic
    ? access.refusal(operation, 'TOPIC', resourceName)
    : access.refusal(operation, 'CLUSTER');
}

export function describeTopicSettings(
  services: Services,
  topicSettings: ReadonlyMap<string, string>,
): Described[] {
  return ALL_TOPIC_SETTINGS.flatMap((setting) => {
    const own = sourceIn(topicSettings, setting, SOURCE.topic);
    if (setting === INTERNAL_SEGMENT_BYTES && own.length === 0) return [];
    const { brokerSetting } = setting;
    const inherited = brokerSetting ? brokerSources(services, brokerSetting) : [defaultSource(setting)];
    return described(setting, [...own, ...inherited], false);
  });
}

export function describeResource(
  services: Services,
  { resourceType, resourceName }: ConfigResource,
): Described[] | Failure {
  const { brokerId, metadata } = services;
  if (resourceType === RESOURCE_TYPE.topic) {
    const topic = metadata.cluster.topicsByName.get(resourceName);
    if (topic !== undefined) return describeTopicSettings(services, topic.settings);
    const problem = topicNameProblem(resourceName);
    if (problem !== undefined) return { errorCode: ErrorCode.INVALID_TOPIC_EXCEPTION, errorMessage: problem };
    return {
      errorCode: ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
      errorMessage: `There is no topic ${quote(resourceName)}`,
    };
  }
  if (resourceType !== RESOURCE_TYPE.broker)
    return invalid(`Resources of type ${resourceType} have no settings`);
  // The empty name asks for what was set for all brokers.
  if (resourceName === '') {
    return BROKER_SETTINGS.flatMap((setting) => {
      const sources = sourceIn(metadata.cluster.brokerSettings.get(ALL_BROKERS), setting, SOURCE.allBrokers);
      return sources.length > 0 ? described(setting, sources, false) : [];
    });
  }
  if (resourceName !== String(brokerId))
    return invalid(`This is broker ${brokerId}, not ${quote(resourceName)}`);
  return BROKER_SETTINGS.map((setting) =>
    described(setting, brokerSources(services, setting), !DYNAMIC_BROKER_SETTINGS.includes(setting)),
  );
}

export function invalid(errorMessage: string): Failure {
  return { errorCode: ErrorCode.INVALID_REQUEST, errorMessage };
}

function sourceIn(
  given: ReadonlyMap<string, string> | undefined,
  { name }: Setting,
  source: number,
): Source[] {
  const value = given?.get(name);
  return value === undefined ? [] : [{ name, value, source }];
}

function brokerSources({ brokerId, settings, metadata }: Services, setting: Setting): Source[] {
  const { brokerSettings } = metadata.cluster;
  return [
    ...sourceIn(brokerSettings.get(brokerId), setting, SOURCE.dynamicBroker),
    ...sourceIn(brokerSettings.get(ALL_BROKERS), setting, SOURCE.allBrokers),
    ...sourceIn(withMilliseconds(settings), setting, SOURCE.staticBroker),
    defaultSource(setting),
  ];
}

function defaultSource({ name, type, defaultText }: Setting): Source {
  return { name, value: type === 'int' && defaultText === '' ? null : defaultText, source: SOURCE.default };
}

/** `synonyms` run from the one that applies to the default. */
function described({ name, type, documentation }: Setting, synonyms: Source[], readOnly: boolean): Described {
  const { value = null, source = SOURCE.default } = synonyms[0] ?? {};
  return {
    name,
    value,
    readOnly,
    configSource: source,
    isSensitive: false,
    synonyms,
    configType: TYPE[type],
    documentation,
  };
}
