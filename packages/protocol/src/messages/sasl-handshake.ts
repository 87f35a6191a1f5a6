import { defineApi } from '../schema/api.ts';
import { array, errorCode, string } from '../schema/wire.ts';

/** Picks a login's mechanism. After version 0 its tokens travel as bare frames, and after version 1 in SaslAuthenticate. */
export const SaslHandshake = defineApi({
  key: 17,
  name: 'SaslHandshake',
  minVersion: 0,
  maxVersion: 1,
  request: { mechanism: string },
  response: { errorCode, mechanisms: array(string) },
});
