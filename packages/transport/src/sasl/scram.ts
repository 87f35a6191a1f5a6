/** The arithmetic of SCRAM (RFC 5802). As in Kafka, a password is its UTF-8 bytes, without SASLprep. */
import { createHash, createHmac, pbkdf2, timingSafeEqual } from 'node:crypto';
import { promisify } from 'node:util';
import type { Random } from '@highwater/runtime/core';

export interface ScramMechanism {
  readonly name: 'SCRAM-SHA-256' | 'SCRAM-SHA-512';
  /** As the credential APIs and the metadata name it. */
  readonly code: number;
  readonly digest: string;
  readonly keyBytes: number;
}

export const SCRAM_SHA_256: ScramMechanism = {
  name: 'SCRAM-SHA-256',
  code: 1,
  digest: 'sha256',
  keyBytes: 32,
};
export const SCRAM_SHA_512: ScramMechanism = {
  name: 'SCRAM-SHA-512',
  code: 2,
  digest: 'sha512',
  keyBytes: 64,
};
export const SCRAM_MECHANISMS: readonly ScramMechanism[] = [SCRAM_SHA_256, SCRAM_SHA_512];

export const SASL_MECHANISMS = ['PLAIN', 'SCRAM-SHA-256', 'SCRAM-SHA-512'] as const;
export type SaslMechanism = (typeof SASL_MECHANISMS)[number];

/** Kafka's bounds. Its tools use the lower one unless told otherwise, and so do we. */
export const MIN_ITERATIONS = 4096;
export const MAX_ITERATIONS = 16_384;

const SALT_BITS = 130;

/** All that a server keeps of a password. It can check a login, and cannot make one. */
export interface ScramCredential {
  /** A `ScramMechanism`'s code. */
  readonly mechanism: number;
  readonly iterations: number;
  readonly salt: Buffer;
  readonly storedKey: Buffer;
  readonly serverKey: Buffer;
}

export type Salting = Pick<ScramCredential, 'salt' | 'iterations'>;

/** 130 bits in base 36, like the salts of Kafka's tools, so that a salt does not tell who made it. */
export function newSalt(random: Random): Buffer {
  let salt = 0n;
  for (let bitCount = 0; bitCount < SALT_BITS; bitCount += 10)
    salt = (salt << 10n) + BigInt(Math.floor(random() * 1024));
  return Buffer.from(salt.toString(36));
}

/** The one slow step. It runs on Node's thread pool. */
export function saltPassword(
  { digest, keyBytes }: ScramMechanism,
  password: string | Buffer,
  { salt, iterations }: Salting,
): Promise<Buffer> {
  return promisify(pbkdf2)(password, salt, iterations, keyBytes, digest);
}

export function credentialOf(
  mechanism: ScramMechanism,
  saltedPassword: Buffer,
  { salt, iterations }: Salting,
): ScramCredential {
  return {
    mechanism: mechanism.code,
    iterations,
    salt,
    storedKey: hash(mechanism, clientKeyOf(mechanism, saltedPassword)),
    serverKey: hmac(mechanism, saltedPassword, 'Server Key'),
  };
}

export async function newCredential(
  mechanism: ScramMechanism,
  password: string,
  salt: Buffer,
): Promise<ScramCredential> {
  const salting = { salt, iterations: MIN_ITERATIONS };
  return credentialOf(mechanism, await saltPassword(mechanism, password, salting), salting);
}

export async function matchesPassword(
  credential: ScramCredential,
  password: string | Buffer,
): Promise<boolean> {
  const mechanism = SCRAM_MECHANISMS.find(({ code }) => code === credential.mechanism);
  if (mechanism === undefined) return false;
  const given = credentialOf(mechanism, await saltPassword(mechanism, password, credential), credential);
  return isSameKey(given.storedKey, credential.storedKey);
}

/** `transcript` is the RFC's AuthMessage: all that both sides have said, up to the proof. */
export function clientProof(mechanism: ScramMechanism, saltedPassword: Buffer, transcript: string): Buffer {
  const clientKey = clientKeyOf(mechanism, saltedPassword);
  return xor(clientKey, hmac(mechanism, hash(mechanism, clientKey), transcript));
}

export function isValidProof(
  mechanism: ScramMechanism,
  { storedKey }: ScramCredential,
  transcript: string,
  proof: Buffer,
): boolean {
  return isSameKey(hash(mechanism, xor(proof, hmac(mechanism, storedKey, transcript))), storedKey);
}

export function hmac({ digest }: ScramMechanism, key: Buffer | string, text: string): Buffer {
  return createHmac(digest, key).update(text).digest();
}

/** Takes the same time wherever the keys differ. */
export function isSameKey(a: Buffer, b: Buffer): boolean {
  return a.length === b.length && timingSafeEqual(a, b);
}

function clientKeyOf(mechanism: ScramMechanism, saltedPassword: Buffer): Buffer {
  return hmac(mechanism, saltedPassword, 'Client Key');
}

function hash({ digest }: ScramMechanism, bytes: Buffer): Buffer {
  return createHash(digest).update(bytes).digest();
}

function xor(a: Buffer, b: Buffer): Buffer {
  return Buffer.from(a.map((byte, index) => byte ^ (b[index] ?? 0)));
}
