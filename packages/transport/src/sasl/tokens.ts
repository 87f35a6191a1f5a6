/** Reads the tokens of PLAIN (RFC 4616) and SCRAM (RFC 5802). No error quotes one, since it may hold a password. */
import { isUtf8 } from 'node:buffer';

export const MAX_USER_NAME_BYTES = 255;
export const MAX_PASSWORD_BYTES = 4096;
/** A longer token gets `SASL_AUTHENTICATION_FAILED`. */
export const MAX_TOKEN_BYTES = 8192;

const NONCE = '[!-+\\--~]+';
const BASE64 = '[A-Za-z0-9+/]+={0,2}';
const EXTENSIONS = '(?:,[a-zA-Z]+=[^,]*)*';
const CLIENT_FIRST = new RegExp(`^([ny],(?:a=([^,]+))?,)(n=([^,]+),r=(${NONCE})${EXTENSIONS})$`);
const SERVER_FIRST = new RegExp(`^r=(${NONCE}),s=(${BASE64}),i=(\\d{1,9})${EXTENSIONS}$`);
const CLIENT_FINAL = new RegExp(`^(c=(${BASE64}),r=(${NONCE})${EXTENSIONS}),p=(${BASE64})$`);

/** A login cannot go on. The message is fit to send to the other side. */
export class LoginError extends Error {
  override readonly name = 'LoginError';
}

export interface ClientFirst {
  /** The start of the token, which the final one must repeat. */
  readonly header: string;
  /** The rest of it, which opens the transcript. */
  readonly bare: string;
  readonly user: string;
  readonly nonce: string;
}

export interface ServerFirst {
  readonly text: string;
  readonly nonce: string;
  readonly salt: Buffer;
  readonly iterations: number;
}

export interface ClientFinal {
  readonly header: string;
  readonly nonce: string;
  /** All but the proof, which closes the transcript. */
  readonly bare: string;
  readonly proof: Buffer;
}

export function parsePlain(token: Buffer): { readonly user: string; readonly password: string } {
  const [actingAs, user, password, ...rest] = textOf(token).split('\0');
  if (!user || !password || rest.length > 0) throw new LoginError('PLAIN takes a user name and a password');
  return { user: checkUser(user, actingAs), password };
}

export function parseClientFirst(token: Buffer): ClientFirst {
  const [, header = '', actingAs = '', bare = '', user = '', nonce = ''] = match(CLIENT_FIRST, token);
  return { header, bare, user: checkUser(unescapeName(user), unescapeName(actingAs)), nonce };
}

export function parseServerFirst(token: Buffer): ServerFirst {
  const [text = '', nonce = '', salt = '', iterations = ''] = match(SERVER_FIRST, token);
  return { text, nonce, salt: Buffer.from(salt, 'base64'), iterations: Number(iterations) };
}

export function parseClientFinal(token: Buffer): ClientFinal {
  const [, bare = '', header = '', nonce = '', proof = ''] = match(CLIENT_FINAL, token);
  return {
    header: Buffer.from(header, 'base64').toString(),
    nonce,
    bare,
    proof: Buffer.from(proof, 'base64'),
  };
}

export function escapeName(user: string): string {
  return user.replaceAll('=', '=3D').replaceAll(',', '=2C');
}

function unescapeName(text: string): string {
  if (/=(?!2C|3D)/.test(text)) throw new LoginError('the user name has a "=" that starts no escape');
  return text.replaceAll('=2C', ',').replaceAll('=3D', '=');
}

export function checkUser(user: string, actingAs?: string): string {
  if (Buffer.byteLength(user) > MAX_USER_NAME_BYTES)
    throw new LoginError(`a user name has at most ${MAX_USER_NAME_BYTES} bytes`);
  if (actingAs && actingAs !== user) throw new LoginError('one user cannot act as another');
  return user;
}

function match(pattern: RegExp, token: Buffer): readonly (string | undefined)[] {
  const found = pattern.exec(textOf(token));
  if (found === null) throw new LoginError('the SCRAM token is malformed');
  return found;
}

function textOf(token: Buffer): string {
  if (token.length > MAX_TOKEN_BYTES) throw new LoginError(`a token has at most ${MAX_TOKEN_BYTES} bytes`);
  if (!isUtf8(token)) throw new LoginError('the token is not UTF-8');
  return token.toString();
}
