/** The tokens of PLAIN and SCRAM, which a server reads before it knows who is calling. */
import { ok } from 'node:assert/strict';
import {
  LoginError,
  MAX_USER_NAME_BYTES,
  parseClientFinal,
  parseClientFirst,
  parsePlain,
  parseServerFirst,
} from '../../../packages/transport/src/sasl/tokens.ts';
import { mutate } from '../mutate.ts';
import { type Attempt, parsed, REFUSED } from '../target.ts';

const SAMPLES: [(token: Buffer) => object, string][] = [
  [parsePlain, '\0alice\0correct horse'],
  [parsePlain, 'zoë\0zoë\0pässword'],
  [parseClientFirst, 'n,,n=alice,r=rOprNGfwEbeRWgbNEkqO'],
  [parseClientFirst, 'y,a=a=2Cb=3D,n=a=2Cb=3D,r=nonce,tokenauth=false'],
  [parseServerFirst, 'r=rOprNGfwEbeRWgbNEkqO%hvYDpWUa2,s=W22ZaJ0SNY7soEsUEjb6gQ==,i=4096'],
  [
    parseClientFinal,
    'c=biws,r=rOprNGfwEbeRWgbNEkqO%hvYDpWUa2,p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=',
  ],
];

export function saslTokens(): Attempt {
  return (dice) => {
    const [parse, token] = dice.pick(SAMPLES);
    const result = parsed(() => parse(mutate(dice, Buffer.from(token))), LoginError);
    if (result === REFUSED) return false;
    if ('user' in result)
      ok(result.user !== '' && Buffer.byteLength(String(result.user)) <= MAX_USER_NAME_BYTES);
    if ('nonce' in result) ok(/^[^,\s]+$/.test(String(result.nonce)));
    return true;
  };
}
