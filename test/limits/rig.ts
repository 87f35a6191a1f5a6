import { randomBytes } from 'node:crypto';
import { appendFileSync } from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import { setTimeout as sleep } from 'node:timers/promises';
import { Admin, Consumer, Producer } from '@highwater/client';
import { afterAll, beforeAll, expect } from 'vitest';
import { eventually, type HighwaterOptions, makeAuthority, tlsArgs } from '../support/index.ts';
import { CAP_MIB, Capped, MIB } from './capped.ts';
import type { Door } from './crowd.ts';

/** The normal client's topics, and one that takes batches as large as a request. */
export const [KAFKA_TOPIC, HTTP_TOPIC, TARGET] = ['normal', 'normal-http', 'target'];
/** Below the size that needs room, and above it. Random, so that gzip leaves it large. */
const VALUES = [randomBytes(100), randomBytes(300_000)];
const ROUND_PAUSE_MS = 100;

export interface HttpAnswer {
  readonly status: number;
  readonly text: string;
}

/** A capped server, with a producer, a member of a group and an HTTP client that go on working. */
export class Rig {
  capped!: Capped;
  kafka!: Door;
  http!: Door;
  #agent!: http.Agent;
  #producer!: Producer;
  #consumer!: Consumer;
  #consumedCount = 0;
  #producedCount = 0;
  #consuming!: Promise<void>;

  /** For the tests of the enclosing block. */
  static use({ usesTls = false, ...options }: HighwaterOptions & { usesTls?: boolean } = {}): Rig {
    const rig = new Rig();
    beforeAll(() => rig.#start(options, usesTls));
    afterAll(() => rig.#stop());
    return rig;
  }

  /** Runs `abuse` while the normal client does rounds, none of which may fail, and checks the peak of memory. */
  async withstand(abuse: (nextRound: () => Promise<void>) => Promise<void>): Promise<void> {
    const state = { isOver: false, rounds: 0 };
    const nextRound = async (): Promise<void> => {
      // The round in progress began before whatever the caller has just done.
      const wanted = state.rounds + 2;
      await eventually(() => state.isOver || state.rounds >= wanted, { timeoutMs: 50_000 });
    };
    const working = (async () => {
      for (; !state.isOver; state.rounds++) await this.#round();
    })();
    const abusing = abuse(nextRound).then(nextRound);
    const [outcome] = await Promise.allSettled([Promise.race([abusing, working])]);
    state.isOver = true;
    const peakMib = this.capped.takePeakMib();
    if (outcome.status === 'rejected') throw outcome.reason;
    await working;
    const report = process.env.LIMITS_PEAKS;
    const cap = this.capped.hasCgroup ? 'cgroup' : 'no cgroup';
    if (report)
      appendFileSync(report, `${peakMib} MiB\t${cap}\t${expect.getState().currentTestName ?? ''}\n`);
    expect(peakMib).toBeLessThan(CAP_MIB);
  }

  call(
    method: string,
    path: string,
    body?: Buffer | string,
    headers: Record<string, string> = {},
    { port } = this.http,
  ): Promise<HttpAnswer> {
    const { request } = this.http.ca === undefined ? http : https;
    return new Promise((resolve, reject) => {
      const length = { 'content-length': Buffer.byteLength(body ?? '') };
      const options = {
        host: '127.0.0.1',
        port,
        method,
        path,
        headers: { ...length, ...headers },
        agent: this.#agent,
      };
      request(options, (response) => {
        let text = '';
        response.setEncoding('utf8').on('data', (chunk: string) => (text += chunk));
        response.on('end', () => resolve({ status: response.statusCode ?? 0, text })).on('error', reject);
      })
        .on('error', reject)
        .end(body);
    });
  }

  /** One of the first broker's series. */
  async metric(name: string): Promise<number> {
    const port = Number(new URL(this.capped.server.metricsUrl).port);
    const { text } = await this.call('GET', '/metrics', undefined, {}, { port });
    return Number(new RegExp(`^highwater_broker_${name}\\{.*\\} (.*)$`, 'm').exec(text)?.[1]);
  }

  async #round(): Promise<void> {
    for (const value of VALUES) {
      await this.#producer.send(KAFKA_TOPIC, { value });
      this.#producedCount++;
      const headers = { 'content-type': 'application/octet-stream' };
      const stored = await this.#politely('POST', `/v1/topics/${HTTP_TOPIC}/records`, value, headers);
      const [{ offset }] = (JSON.parse(stored) as { records: { offset: number }[] }).records;
      const page = await this.#politely(
        'GET',
        `/v1/topics/${HTTP_TOPIC}/records?partition=0&offset=${offset}&format=base64`,
      );
      expect(page.includes(value.toString('base64'))).toBe(true);
    }
    await eventually(() => this.#consumedCount === this.#producedCount, { intervalMs: 5 });
    await sleep(ROUND_PAUSE_MS);
  }

  /** A client comes back after a 429 or 503, and after the close of a connection that was idle. */
  async #politely(...request: Parameters<Rig['call']>): Promise<string> {
    const { status, text } = await eventually(
      async () => {
        const answer = await this.call(...request);
        expect([429, 503], answer.text.slice(0, 300)).not.toContain(answer.status);
        return answer;
      },
      { intervalMs: 100 },
    );
    expect(status, text.slice(0, 300)).toBe(200);
    return text;
  }

  async #start({ args = [], ...options }: HighwaterOptions, usesTls: boolean): Promise<void> {
    const authority = usesTls ? await makeAuthority() : undefined;
    const ca = authority?.ca;
    this.capped = await Capped.start({
      ...options,
      args: authority ? [...args, ...tlsArgs(await authority.issue())] : args,
    });
    const { bootstrap, httpUrl } = this.capped.server;
    this.kafka = { port: Number(/:(\d+)/.exec(bootstrap)?.[1]), ca };
    this.http = { port: Number(new URL(httpUrl).port), ca };
    this.#agent = usesTls ? new https.Agent({ keepAlive: true, ca }) : new http.Agent({ keepAlive: true });

    const common = { bootstrap, ...(ca !== undefined && { tls: { ca } }) };
    const admin = new Admin(common);
    for (const name of [KAFKA_TOPIC, HTTP_TOPIC]) await admin.createTopic({ name, partitions: 1 });
    await admin.createTopic({ name: TARGET, partitions: 1, config: { 'max.message.bytes': 100 * MIB } });
    await admin.close();
    this.#producer = new Producer({ ...common, compression: 'gzip', lingerMs: 0 });
    this.#consumer = new Consumer({ ...common, groupId: 'normal' });
    await this.#consumer.subscribe([KAFKA_TOPIC], { from: 'earliest' });
    this.#consuming = (async () => {
      for await (const { offset } of this.#consumer) this.#consumedCount = offset + 1;
    })();
    await this.#round();
  }

  async #stop(): Promise<void> {
    try {
      this.#agent.destroy();
      await Promise.all([this.#producer.close({ timeoutMs: 0 }), this.#consumer.close(), this.#consuming]);
    } finally {
      await this.capped.stop();
    }
  }
}
