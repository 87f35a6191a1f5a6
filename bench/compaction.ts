/**
 * `npm run bench:compaction` writes many records over fewer keys to one partition of a real broker, and switches
 * the topic to compaction. Meanwhile it sends ApiVersions requests, one at a time, to time the broker's event loop.
 * It fails unless exactly the last value of each key is left, and the broker's peak memory and longest stall were
 * within the bounds below. A stall is counted in the loop's CPU time, so waiting for a core does not count.
 */
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { Admin, Consumer, Producer } from '@highwater/client';
import { ApiVersions } from '@highwater/protocol';
import { systemClock } from '@highwater/runtime/core';
import { ClientConnection, systemNetwork } from '@highwater/transport';
import type { ClusterNode } from '../test/support/cluster-node.ts';
import { startProcessCluster } from '../test/support/cluster.ts';
import { cpuSeconds, peakMemoryMiB } from './proc.ts';
import { neverSync } from './workloads.ts';

const TOPIC = 'compaction';
const MAX_MEMORY_MIB = 256;
/** The longest that the event loop may run while one request waits. */
const MAX_STALL_MS = 100;
const VALUE_BYTES = 50;
const RECORDS_PER_SEND = 10_000;
const PING_PAUSE_MS = 2;
const BASELINE_MS = 5_000;
const MAX_COMPACTION_MS = 30 * 60_000;

const { values } = parseArgs({
  options: { records: { type: 'string', default: '10000000' }, keys: { type: 'string', default: '1000000' } },
});
const [recordCount, keyCount] = [Number(values.records), Number(values.keys)];
if (!Number.isInteger(keyCount) || !Number.isInteger(recordCount) || keyCount < 1 || recordCount < keyCount)
  throw new Error('--records and --keys must be whole numbers, with at least one key and a record for each');

const valueAt = (offset: number): string => String(offset).padStart(VALUE_BYTES, '0');

/** Every key once, and then keys at random, so that survivors are spread over the log. Returns each one's last offset. */
async function produce(bootstrap: string): Promise<Float64Array> {
  const lastOffsets = new Float64Array(keyCount);
  const producer = new Producer({ bootstrap });
  let seed = 1;
  for (let first = 0; first < recordCount; first += RECORDS_PER_SEND) {
    const records = Array.from({ length: Math.min(RECORDS_PER_SEND, recordCount - first) }, (_, i) => {
      seed = (seed * 48_271) % (2 ** 31 - 1);
      const key = first + i < keyCount ? first + i : seed % keyCount;
      lastOffsets[key] = first + i;
      return { key: `key-${key}`, value: valueAt(first + i) };
    });
    const outcomes = await producer.sendAll(TOPIC, records);
    if (outcomes.some(({ status }) => status !== 'stored')) throw new Error('A record was not stored');
  }
  await producer.close();
  return lastOffsets;
}

/** The time that a process's main thread has run. Unlike a round trip, it leaves out waiting for a core. */
function loopCpuMs(pid: number): number {
  return parseInt(readFileSync(`/proc/${pid}/task/${pid}/schedstat`, 'utf8')) / 1e6;
}

/** Sends ApiVersions requests one at a time until `isDone`, describes their round trips, and finds the longest stall. */
async function ping(
  broker: ClusterNode,
  isDone: () => boolean,
): Promise<{ summary: string; stallMs: number }> {
  const [host = '', port] = broker.address.split(':');
  const connection = await ClientConnection.open({
    network: systemNetwork,
    clock: systemClock,
    address: { host, port: Number(port) },
    clientId: 'ping',
    connectTimeoutMs: 10_000,
  });
  const timesMs: number[] = [];
  let maxCpuMs = 0;
  do {
    const startCpuMs = loopCpuMs(broker.pid);
    const startMs = performance.now();
    const request = { clientSoftwareName: 'ping', clientSoftwareVersion: '1' };
    await connection.request(ApiVersions, request, { timeoutMs: 60_000 });
    timesMs.push(performance.now() - startMs);
    maxCpuMs = Math.max(maxCpuMs, loopCpuMs(broker.pid) - startCpuMs);
    await sleep(PING_PAUSE_MS);
  } while (!isDone());
  connection.close();
  timesMs.sort((a, b) => a - b);
  const at = (share: number): string => (timesMs[Math.ceil(share * timesMs.length) - 1] ?? NaN).toFixed(1);
  const trips = `median ${at(0.5)} ms, p99 ${at(0.99)} ms, longest ${at(1)} ms, of ${timesMs.length}`;
  const summary = `${trips}. Most CPU time of the event loop during one: ${maxCpuMs.toFixed(1)} ms`;
  return { summary, stallMs: maxCpuMs };
}

async function check(bootstrap: string, lastOffsets: Float64Array): Promise<void> {
  const consumer = new Consumer({ bootstrap });
  await consumer.assign([{ topic: TOPIC }]);
  let count = 0;
  while (consumer.position({ topic: TOPIC, partition: 0 }).offset < recordCount) {
    for (const { offset, key, value } of await consumer.poll({ maxRecords: RECORDS_PER_SEND })) {
      if (
        lastOffsets[Number(String(key).slice('key-'.length))] !== offset ||
        String(value) !== valueAt(offset)
      )
        throw new Error(`The record at offset ${offset} is not the last of its key`);
      count++;
    }
  }
  await consumer.close();
  if (count !== keyCount) throw new Error(`${count} records are left of ${keyCount} keys`);
}

async function measure(broker: ClusterNode): Promise<void> {
  const bootstrap = broker.address;
  const admin = new Admin({ bootstrap });
  await admin.createTopic({ name: TOPIC, partitions: 1, replicationFactor: 1 });
  const lastOffsets = await produce(bootstrap);
  console.log(`Wrote ${recordCount} records over ${keyCount} keys`);
  console.log(`Peak memory of the broker so far: ${peakMemoryMiB([broker.pid]).toFixed(0)} MiB`);
  const baselineEndMs = performance.now() + BASELINE_MS;
  const baseline = await ping(broker, () => performance.now() > baselineEndMs);
  console.log(`Pings before: ${baseline.summary}`);

  const [startMs, startCpuSeconds] = [performance.now(), cpuSeconds([broker.pid])];
  await admin.alterConfigs({ topic: TOPIC }, { 'cleanup.policy': 'compact', 'max.compaction.lag.ms': '1' });
  await admin.close();
  const findReport = (): Record<string, unknown> | undefined =>
    broker
      .logs()
      .find(({ msg, cleanedOffset }) => msg === 'compacted a log' && cleanedOffset === recordCount);
  const pings = await ping(
    broker,
    () => findReport() !== undefined || performance.now() - startMs > MAX_COMPACTION_MS,
  );
  const report = findReport();
  if (report === undefined) throw new Error('The compaction did not finish');
  const usedSeconds = (cpuSeconds([broker.pid]) - startCpuSeconds).toFixed(1);
  const freedMiB = (Number(report.freedBytes) / 2 ** 20).toFixed(0);
  console.log(`Compacted in ${(Number(report.elapsedMs) / 1000).toFixed(1)} s, with ${usedSeconds} s of CPU`);
  console.log(`Passes: ${Number(report.passCount)}. Freed: ${freedMiB} MiB`);
  console.log(`Pings meanwhile: ${pings.summary}`);

  await check(bootstrap, lastOffsets);
  const memoryMiB = peakMemoryMiB([broker.pid]);
  console.log(`Exactly the last value of each key is left`);
  console.log(`Peak memory of the broker: ${memoryMiB.toFixed(0)} MiB`);
  if (memoryMiB > MAX_MEMORY_MIB) throw new Error(`The broker took more than ${MAX_MEMORY_MIB} MiB`);
  if (pings.stallMs > MAX_STALL_MS)
    throw new Error(`The event loop stalled for more than ${MAX_STALL_MS} ms`);
}

const cluster = await startProcessCluster({
  brokers: 1,
  redis: false,
  settings: { ...neverSync, 'log.cleaner.backoff.ms': 500 },
});
try {
  await measure(cluster.broker(1));
} finally {
  await cluster.destroy();
}
