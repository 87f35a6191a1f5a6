import { MAX_PASSWORD_BYTES, MAX_USER_NAME_BYTES } from '@highwater/client';
import { type Credentials, decodeBasic } from '@highwater/runtime';
import { Problem } from '../problem.ts';
import { MAX_AUTHORIZATION_CHARS } from './limits.ts';

export { BASIC_CHALLENGE, type Credentials } from '@highwater/runtime';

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

export function loginRequired(): Problem {
  return new Problem(
    'not_authenticated',
    'The cluster requires a login. Send a user name and password by HTTP Basic, as curl -u does.',
  );
}

/** The same for an unknown user, a wrong password, and one that was right until a moment ago. */
export function loginRefused(): Problem {
  return new Problem('not_authenticated', 'The user name or password is wrong, or no longer valid.');
}
