/** Confluent's client, by each of its APIs. It is no dependency, so the little that is used of it is typed here. */
import { type EventEmitter, once } from 'node:events';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { setImmediate, setTimeout } from 'node:timers/promises';
import { promisify } from 'node:util';
import { cacheDir } from '../../test/support/paths.ts';
import type { Driver, Target } from './driver.ts';
import type { BenchRecord } from './records.ts';

export const CONFLUENT_PACKAGE = '@confluentinc/kafka-javascript';
export const confluentDir = join(cacheDir, 'confluent');

const FLUSH_TIMEOUT_MS = 30_000;

type Config = Record<string, string | number | boolean>;
type Callback = (error: Error | null) => void;

interface CallbackProducer extends EventEmitter {
  connect(): void;
  setPollInBackground(isOn: boolean): void;
  produce(topic: string, partition: null, value: Buffer): void;
  flush(timeoutMs: number, callback: Callback): void;
  disconnect(callback: Callback): void;
}

interface PromiseProducer {
  connect(): Promise<void>;
  send(request: { topic: string; messages: BenchRecord[] }): Promise<unknown>;
  disconnect(): Promise<void>;
}

interface Library {
  readonly librdkafkaVersion: string;
  readonly CODES: { readonly ERRORS: { readonly ERR__QUEUE_FULL: number } };
  readonly Producer: new (config: Config) => CallbackProducer;
  readonly KafkaJS: { readonly Kafka: new () => { producer(config: Config): PromiseProducer } };
}

export function loadConfluent(): Library {
  return createRequire(join(confluentDir, 'package.json'))(CONFLUENT_PACKAGE) as Library;
}

function configFor(bootstrap: string): Config {
  return { 'bootstrap.servers': bootstrap, 'enable.idempotence': true, acks: -1, log_level: 3 };
}

async function connectCallbackProducer(config: Config): Promise<CallbackProducer> {
  const producer = new (loadConfluent().Producer)({ ...config, dr_cb: true });
  producer.connect();
  await once(producer, 'ready');
  producer.setPollInBackground(true);
  return producer;
}

/** `produce`, with a delivery report for each record. A call ends once as many are reported as were sent by then. */
export async function connectWithReports({ bootstrap, topic }: Target): Promise<Driver> {
  const producer = await connectCallbackProducer(configFor(bootstrap));
  const calls: { endCount: number; resolve: () => void; reject: (error: Error) => void }[] = [];
  let sentCount = 0;
  let reportCount = 0;
  producer.on('delivery-report', (error: Error | null) => {
    if (error) calls[0]?.reject(error);
    if (++reportCount === calls[0]?.endCount) calls.shift()?.resolve();
  });
  return {
    send: (records) =>
      new Promise((resolve, reject) => {
        for (const { value } of records) producer.produce(topic, null, value);
        sentCount += records.length;
        calls.push({ endCount: sentCount, resolve, reject });
      }),
    close: promisify(producer.disconnect.bind(producer)),
  };
}

/** `produce`, with reports of failures only. The caller learns no offsets, and is held back only by a full queue. */
export async function connectWithoutReports({ bootstrap, topic }: Target): Promise<Driver> {
  const { ERR__QUEUE_FULL } = loadConfluent().CODES.ERRORS;
  const producer = await connectCallbackProducer({
    ...configFor(bootstrap),
    'delivery.report.only.error': true,
  });
  let failure: Error | null = null;
  producer.on('delivery-report', (error: Error | null) => (failure ??= error));
  const tryProduce = (value: Buffer): boolean => {
    try {
      producer.produce(topic, null, value);
      return true;
    } catch (error) {
      if (error instanceof Error && 'code' in error && error.code === ERR__QUEUE_FULL) return false;
      throw error;
    }
  };
  return {
    async send(records) {
      for (const { value } of records) while (!tryProduce(value)) await setTimeout(1);
    },
    async flush() {
      await promisify(producer.flush.bind(producer))(FLUSH_TIMEOUT_MS);
      await setImmediate();
      if (failure) throw failure;
    },
    close: promisify(producer.disconnect.bind(producer)),
  };
}

/** The API that is modelled on KafkaJS's. */
export async function connectWithPromises({ bootstrap, topic }: Target): Promise<Driver> {
  const producer = new (loadConfluent().KafkaJS.Kafka)().producer(configFor(bootstrap));
  await producer.connect();
  return {
    async send(messages) {
      await producer.send({ topic, messages });
    },
    close: () => producer.disconnect(),
  };
}
