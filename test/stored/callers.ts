/** Ways to call a cluster that the fixture's script and its tests share. */
import type { ClientOptions, NewUser } from '@highwater/client';
import { buildBatch } from '@highwater/log-engine';
import { type Api, errorName, Produce, type RequestInit, type ResponseOf } from '@highwater/protocol';
import { ADMIN, type StoredRecord } from '../fixtures/format-1/contents.ts';
import { logInAs } from '../support/security.ts';

export function clientOptions(bootstrap: string, { name, password }: NewUser = ADMIN): ClientOptions {
  return { bootstrap, sasl: { mechanism: 'SCRAM-SHA-512', username: name, password } };
}

/** One request to one broker, as `admin`. */
export async function ask<A extends Api>(
  address: string,
  api: A,
  body: RequestInit<A>,
): Promise<ResponseOf<A>> {
  const connection = await logInAs(
    { bootstrap: address },
    { username: ADMIN.name, password: ADMIN.password },
  );
  return connection.request(api, body, { timeoutMs: 20_000 }).finally(() => connection.close());
}

/** Sends a batch to partition 1 of `events`, under a sequence of the caller's choice. */
export async function sendSequenced(
  address: string,
  stamp: { producerId: number; baseSequence: number },
  records: readonly StoredRecord[],
): Promise<{ error: string; baseOffset: number }> {
  const inputs = records.map(({ timestamp, ...rest }) => ({ ...rest, timestampMs: timestamp }));
  const partitionData = [{ index: 1, records: buildBatch(inputs, { ...stamp, producerEpoch: 0 }) }];
  const body = { acks: -1, timeoutMs: 15_000, topicData: [{ name: 'events', partitionData }] };
  const { errorCode, baseOffset } = (await ask(address, Produce, body)).responses[0]!.partitionResponses[0]!;
  return { error: errorName(errorCode), baseOffset };
}

export class Http {
  readonly #url: string;
  readonly #headers: Record<string, string>;

  constructor(url: string, user?: NewUser) {
    this.#url = url;
    this.#headers = user ? { authorization: `Basic ${btoa(`${user.name}:${user.password}`)}` } : {};
  }

  /** A GET, or with a body a POST. Rejects unless it succeeds. */
  async call<Answer>(path: string, body?: unknown, headers: Record<string, string> = {}): Promise<Answer> {
    const response = await fetch(this.#url + path, {
      headers: { ...this.#headers, ...headers },
      ...(body !== undefined && { method: 'POST', body: Buffer.from(JSON.stringify(body)) }),
    });
    const text = await response.text();
    if (!response.ok) throw new Error(`${path} answered ${response.status}: ${text}`);
    return (text === '' ? undefined : JSON.parse(text)) as Answer;
  }

  /** Reads page after page, from the start or from a cursor, until one is empty. */
  async readAll(topic: string, cursor?: string): Promise<unknown[]> {
    const query = cursor === undefined ? '' : `?cursor=${cursor}`;
    const page = await this.call<{ records: unknown[]; cursor: string }>(
      `/v1/topics/${topic}/records${query}`,
    );
    return page.records.length === 0 ? [] : [...page.records, ...(await this.readAll(topic, page.cursor))];
  }

  /** The first event of a stream that holds a record. */
  async firstEvent(
    path: string,
    headers: Record<string, string> = {},
  ): Promise<{ id: string; data: unknown }> {
    const response = await fetch(this.#url + path, {
      headers: { ...this.#headers, ...headers, accept: 'text/event-stream' },
      signal: AbortSignal.timeout(20_000),
    });
    let text = '';
    for await (const chunk of response.body!.pipeThrough(new TextDecoderStream())) {
      text += chunk;
      const [, id, data] = /^id: (.+)\ndata: (\{"topic".+)\n/m.exec(text) ?? [];
      if (id && data) return { id, data: JSON.parse(data) };
    }
    throw new Error(`The stream ended with no record: ${text}`);
  }
}
