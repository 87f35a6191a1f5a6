import { MAX_PASSWORD_BYTES, MAX_USER_NAME_BYTES } from '@highwater/client';
import { type Credentials, decodeBasic } from '@highwater/runtime';
import { loginRequired, Problem } from '../problem.ts';
import { MAX_AUTHORIZATION_CHARS } from './limits.ts';

/** Reads an Authorization header (RFC 7617). Its refusals quote nothing of it. */
export function parseBasic(header: string | undefined): Credentials {
  if (header === undefined) throw loginRequired();
  const { user, password } =
    (header.length <= MAX_AUTHORIZATION_CHARS ? decodeBasic(header) : undefined) ?? {};
  if (fits(user, MAX_USER_NAME_BYTES) && fits(password, MAX_PASSWORD_BYTES)) return { user, password };
  throw new Problem(
    'not_authenticated',
    'The Authorization header must be "Basic" and the base64 of user:password in UTF-8, as curl -u sends it.',
  );
}

function fits(text: string | undefined, maxBytes: number): text is string {
  return text !== undefined && Buffer.byteLength(text) <= maxBytes;
}
