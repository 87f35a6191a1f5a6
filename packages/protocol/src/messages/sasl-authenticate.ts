import { defineApi } from '../schema/api.ts';
import { bytes, errorCode, int64, string } from '../schema/wire.ts';

/** Carries one token of a login each way. A `sessionLifetimeMs` of 0 means that the login never has to be repeated. */
export const SaslAuthenticate = defineApi({
  key: 36,
  name: 'SaslAuthenticate',
  minVersion: 0,
  maxVersion: 2,
  flexibleSince: 2,
  request: { authBytes: bytes },
  response: {
    errorCode,
    errorMessage: string.nullable(),
    authBytes: bytes,
    sessionLifetimeMs: int64.since(1).default(0),
  },
});
