/** DescribeConfigs, versions 1 to 4. Every setting that is accepted is listed, with where its value comes from. */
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
import { DescribeConfigs, ErrorCode, type RequestOf, type ResponseOf } from '@highwater/protocol';
import { type Handler, handler } from '@highwater/transport';
import { BROKER_SETTINGS } from '../config.ts';
import type { Failure } from '../control/controller-requests.ts';
import type { Access, Operation } from '../security/access.ts';
import type { Services } from '../requests/services.ts';

type Resource = RequestOf<typeof DescribeConfigs>['resources'][number];
export type ConfigResource = Pick<Resource, 'resourceType' | 'resourceName'>;
type Described = ResponseOf<typeof DescribeConfigs>['results'][number]['configs'][number];
type Source = Described['synonyms'][number];

const SOURCE = { topic: 1, dynamicBroker: 2, allBrokers: 3, staticBroker: 4, default: 5 } as const;
const TYPE = { boolean: 1, string: 2, int: 3, long: 5, double: 6, list: 7 } as const;
/** Further ones get `INVALID_REQUEST`. Each takes kilobytes, so a request gets one a resource and this many more. */
export const MAX_EXTRA_DESCRIPTIONS = 100;
/** The settings that a producer has to obey, and could learn from its refusals anyway. */
const CLIENT_RULES = new Set([
  'auto.create.topics.enable',
  'cleanup.policy',
  'default.replication.factor',
  'max.message.bytes',
  'message.timestamp.after.max.ms',
  'message.timestamp.before.max.ms',
  'message.timestamp.type',
  'producer.id.expiration.ms',
  'segment.bytes',
]);

export function describeConfigsHandler(services: Services): Handler {
  return handler(
    DescribeConfigs,
    ({ resources, includeSynonyms, includeDocumentation, onlyClientRules }, { peer }) => {
      const access = services.authorizer.accessOf(peer);
      const seen = new Set<string>();
      let leftCount = MAX_EXTRA_DESCRIPTIONS;
      const results = resources.map((resource) => {
        const { resourceType, resourceName } = resource;
        const key = `${resourceType} ${resourceName}`;
        const denial = onlyClientRules
          ? clientRulesRefusal(access, resource)
          : configRefusal(access, 'DESCRIBE_CONFIGS', resource);
        const found =
          denial ??
          (leftCount > 0 || !seen.has(key)
            ? describe(services, resource)
            : invalid('Too many repeated resources'));
        if (!Array.isArray(found)) return { resourceType, resourceName, configs: [], ...found };
        if (seen.has(key)) leftCount--;
        seen.add(key);
        const keys = new Set(resource.configurationKeys);
        const configs = found
          .filter(
            ({ name }) => (keys.size === 0 || keys.has(name)) && (!onlyClientRules || CLIENT_RULES.has(name)),
          )
          .map((config) => ({
            ...config,
            synonyms: includeSynonyms ? config.synonyms : [],
            documentation: includeDocumentation ? config.documentation : null,
          }));
        return { resourceType, resourceName, configs };
      });
      return { results };
    },
  );
}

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

function clientRulesRefusal(
  access: Access,
  { resourceType, resourceName }: ConfigResource,
): Failure | undefined {
  return resourceType === RESOURCE_TYPE.topic ? access.refusal('DESCRIBE', 'TOPIC', resourceName) : undefined;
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

function describe(services: Services, { resourceType, resourceName }: Resource): Described[] | Failure {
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

function invalid(errorMessage: string): Failure {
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
