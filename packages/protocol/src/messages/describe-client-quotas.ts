import { defineApi } from '../schema/api.ts';
import { array, bool, errorCode, float64, int8, string, throttleTimeMs } from '../schema/wire.ts';

/** Finds the quotas of users, client ids and addresses, of which Highwater has none. */
export const DescribeClientQuotas = defineApi({
  key: 48,
  name: 'DescribeClientQuotas',
  minVersion: 0,
  maxVersion: 1,
  flexibleSince: 1,
  request: {
    components: array({ entityType: string, matchType: int8, match: string.nullable() }),
    strict: bool,
  },
  response: {
    throttleTimeMs,
    errorCode,
    errorMessage: string.nullable(),
    entries: array({
      entity: array({ entityType: string, entityName: string.nullable() }),
      values: array({ key: string, value: float64 }),
    }).nullable(),
  },
});
