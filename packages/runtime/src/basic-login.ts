import { isUtf8 } from 'node:buffer';

export const BASIC_CHALLENGE = 'Basic realm="Highwater", charset="UTF-8"';

const BASIC = /^basic +([a-z\d+/]+={0,2})$/i;
const CREDENTIALS = /^([^:\p{Cc}]+):(\P{Cc}+)$/u;

export interface Credentials {
  readonly user: string;
  readonly password: string;
}

/** Reads an Authorization header (RFC 7617). Undefined unless it holds a user name and a password. */
export function decodeBasic(header: string): Credentials | undefined {
  const bytes = Buffer.from(BASIC.exec(header)?.[1] ?? '', 'base64');
  const [, user, password] = (isUtf8(bytes) ? CREDENTIALS.exec(bytes.toString()) : null) ?? [];
  return user === undefined || password === undefined ? undefined : { user, password };
}
