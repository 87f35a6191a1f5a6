import { parseMediaType } from '../src/http/media-type.ts';
import { Problem } from '../src/problem.ts';
import { parseProduceBody, type ProduceOptions } from '../src/v1/produce-body.ts';

export const seeded = { seed: 20_260_131, numRuns: 1000 };

export function post(body: string | Buffer, contentType = 'application/json', options: ProduceOptions = {}) {
  return parseProduceBody(Buffer.from(body), parseMediaType(contentType), options);
}

/** The values of a body's records, as text. */
export function valuesOf(...args: Parameters<typeof post>) {
  return post(...args).records.map(({ value }) => (value === null ? null : Buffer.from(value).toString()));
}

/** What a client would be told about the refusal that `action` throws. */
export function refusalOf(action: () => unknown) {
  try {
    action();
  } catch (error) {
    if (error instanceof Problem) return error.toJSON();
    throw error;
  }
  throw new Error('Nothing was refused');
}
