import { defineApi } from '../schema/api.ts';
import { FIRST_PRIVATE_TAG } from '../schema/field.ts';
import { array, bool, errorCode, int8, string, throttleTimeMs } from '../schema/wire.ts';

/** Reads the settings of topics and brokers. Null `configurationKeys` asks for all of them. */
export const DescribeConfigs = defineApi({
  key: 32,
  name: 'DescribeConfigs',
  minVersion: 1,
  maxVersion: 4,
  flexibleSince: 4,
  request: {
    resources: array({
      resourceType: int8,
      resourceName: string,
      configurationKeys: array(string).nullable(),
    }),
    includeSynonyms: bool.default(false),
    includeDocumentation: bool.since(3).default(false),
    /** Highwater's own: just the settings that a producer must obey, which need no right to describe settings. */
    onlyClientRules: bool.since(4).default(false).tagged(FIRST_PRIVATE_TAG),
  },
  response: {
    throttleTimeMs,
    results: array({
      errorCode,
      errorMessage: string.nullable(),
      resourceType: int8,
      resourceName: string,
      configs: array({
        name: string,
        value: string.nullable(),
        readOnly: bool,
        configSource: int8.default(-1),
        isSensitive: bool,
        synonyms: array({
          name: string,
          value: string.nullable(),
          source: int8,
        }),
        configType: int8.since(3).default(0),
        documentation: string.since(3).nullable(),
      }),
    }),
  },
});
