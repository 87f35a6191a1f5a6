/** Requests and responses of every API and version. */
import { ok } from 'node:assert/strict';
import * as metadata from '@highwater/metadata';
import * as protocol from '@highwater/protocol';
import { type Api, DecodeError } from '@highwater/protocol';
import {
  decode,
  type Direction,
  encode,
  sampleBodies,
  versionsOf,
} from '../../../packages/protocol/test/message-samples.ts';
import { mutate } from '../mutate.ts';
import { type Attempt, parsed, REFUSED } from '../target.ts';

const SAMPLES_PER_VERSION = 4;

const apis = Object.values<unknown>({ ...protocol, ...metadata }).filter(
  (value): value is Api => typeof value === 'object' && value !== null && 'request' in value,
);

export function messages(direction: Direction): Attempt {
  const samples = apis.flatMap((api) =>
    versionsOf(api).flatMap((version) =>
      sampleBodies(api, direction, version, SAMPLES_PER_VERSION).map((body) => ({
        api,
        version,
        frame: encode(api, direction, version, body),
      })),
    ),
  );
  return (dice) => {
    const { api, version, frame } = dice.pick(samples);
    const damaged = mutate(dice, frame);
    const body = parsed(() => decode(api, direction, version, damaged), DecodeError);
    if (body === REFUSED) return false;
    // A reply may repeat what a request held, so whatever is accepted must be fit to encode.
    const foundVersion = direction === 'request' ? damaged.readInt16BE(2) : version;
    ok(encode(api, direction, foundVersion, body).length > 0);
    return true;
  };
}
