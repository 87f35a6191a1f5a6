import { defineApi } from '../schema/api.ts';
import { array, bytes, errorCode, int32, int8, string, throttleTimeMs } from '../schema/wire.ts';

const versions = { minVersion: 0, maxVersion: 0, flexibleSince: 0 };
const outcome = { errorCode, errorMessage: string.nullable() };

/** Lists users, with their mechanisms and iterations. Null or empty `users` asks for all of them. */
export const DescribeUserScramCredentials = defineApi({
  key: 50,
  name: 'DescribeUserScramCredentials',
  ...versions,
  request: { users: array({ name: string }).nullable() },
  response: {
    throttleTimeMs,
    ...outcome,
    results: array({
      user: string,
      ...outcome,
      credentialInfos: array({ mechanism: int8, iterations: int32 }),
    }),
  },
});

/** Sets and deletes users' credentials. The client salts and hashes, so the password itself never travels (KIP-554). */
export const AlterUserScramCredentials = defineApi({
  key: 51,
  name: 'AlterUserScramCredentials',
  ...versions,
  request: {
    deletions: array({ name: string, mechanism: int8 }),
    upsertions: array({
      name: string,
      mechanism: int8,
      iterations: int32,
      salt: bytes,
      saltedPassword: bytes,
    }),
  },
  response: { throttleTimeMs, results: array({ user: string, ...outcome }) },
});
