/** Highwater's producer: as it comes, and with its pool or its batching taken away. */
import { batchBytesOf, Producer, type ProducerOptions, usingEnvironment } from '@highwater/client';
import { Produce } from '@highwater/protocol';
import { type Network, systemNetwork } from '@highwater/transport';
import { BufferPool, PooledBuffer } from '../../packages/client/src/cluster/buffer-pool.ts';
import type { Driver, Target } from './driver.ts';
import { RECORD_BYTES } from './records.ts';

/** A frame starts with its length. */
const API_KEY_AT = 4;

type Tuning = Omit<ProducerOptions, 'bootstrap'>;

function countingNetwork(onProduce: () => void): Network {
  return {
    listen: (...args) => systemNetwork.listen(...args),
    async connect(...args) {
      const link = await systemNetwork.connect(...args);
      const send = link.send.bind(link);
      link.send = (parts, onSent) => {
        const [head] = parts;
        if (Buffer.isBuffer(head) && head.readInt16BE(API_KEY_AT) === Produce.key) onProduce();
        send(parts, onSent);
      };
      return link;
    },
  };
}

function connect(bootstrap: string, tuning: Tuning): Omit<Driver, 'send'> & { producer: Producer } {
  let requestCount = 0;
  const network = countingNetwork(() => requestCount++);
  const producer = new Producer({ bootstrap, ...tuning, ...usingEnvironment({ network }) });
  return { producer, requestCount: () => requestCount, close: () => producer.close() };
}

export function connectForSend({ bootstrap, topic }: Target): Promise<Driver> {
  const { producer, ...rest } = connect(bootstrap, {});
  return Promise.resolve({
    ...rest,
    async send(records) {
      await Promise.all(records.map((record) => producer.send(topic, record)));
    },
  });
}

export function connectForSendAll({ bootstrap, topic }: Target, tuning: Tuning = {}): Promise<Driver> {
  const { producer, ...rest } = connect(bootstrap, tuning);
  return Promise.resolve({
    ...rest,
    async send(records) {
      for (const outcome of await producer.sendAll(topic, records)) {
        if ('error' in outcome) throw outcome.error;
      }
    },
  });
}

/** Batches and requests have room for exactly one record. */
export function connectWithoutBatching(target: Target): Promise<Driver> {
  const batchBytes = batchBytesOf({ value: Buffer.alloc(RECORD_BYTES) });
  return connectForSendAll(target, { batchBytes, maxRequestBytes: batchBytes });
}

// eslint-disable-next-line @typescript-eslint/unbound-method -- it is called on a pool below
const tryAllocatePooled = BufferPool.prototype.tryAllocate;

function tryAllocateFresh(this: BufferPool, minBytes: number): PooledBuffer | undefined {
  const pooled = tryAllocatePooled.call(this, minBytes);
  return pooled && new PooledBuffer(Buffer.allocUnsafeSlow(pooled.buffer.length), () => pooled.release());
}

/** From now on each batch in this process gets a new buffer. The pool only bounds the bytes on loan. */
export function connectWithoutPool(target: Target): Promise<Driver> {
  BufferPool.prototype.tryAllocate = tryAllocateFresh;
  return connectForSendAll(target);
}
