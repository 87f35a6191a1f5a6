/** What the default sync at `acks=all` costs under `highwater dev`, whose replicas share one machine. */
import { parseArgs } from 'node:util';
import { prepareHighwater } from '../test/support/highwater.ts';
import { Admin, Producer } from '@highwater/client';
import { LoadClient } from './load-client.ts';
import { count } from './options.ts';
import type { Server } from './servers.ts';
import { runMain } from './session.ts';
import { formatPair, inTurns, type Sample, throughputInTurns } from './side-by-side.ts';
import { baseline, neverSync } from './workloads.ts';

const NAMES = ['No sync', 'Default'] as const;
const TOPIC = 'unbatched';
const RUN_MS = 1000;
const WARM_UP_RUNS = 2;
const CROWD = 32;
const value = Buffer.alloc(baseline.recordBytes, 'v');

/** Each sender waits for its record's acknowledgement before it sends the next. */
async function recordsPerSecond({ bootstrap }: Server, senders: number): Promise<number> {
  const producers = Array.from({ length: senders }, () => new Producer({ bootstrap, lingerMs: 0 }));
  const send = (producer: Producer, index: number): Promise<unknown> =>
    producer.send(TOPIC, { value, partition: index % baseline.partitions });
  try {
    await Promise.all(producers.map(send));
    const startMs = performance.now();
    let sentCount = 0;
    await Promise.all(
      producers.map(async (producer, index) => {
        for (; performance.now() - startMs < RUN_MS; sentCount++) await send(producer, index);
      }),
    );
    return (1000 * sentCount) / (performance.now() - startMs);
  } finally {
    await Promise.all(producers.map((producer) => producer.close()));
  }
}

async function unbatched(server: Server): Promise<Sample> {
  return {
    'One sender, ms a record': 1000 / (await recordsPerSecond(server, 1)),
    [`${CROWD} senders, records/s`]: await recordsPerSecond(server, CROWD),
  };
}

async function compare(client: LoadClient, brokers: number, runs: number): Promise<void> {
  const servers = [
    await prepareHighwater({ brokers, settings: neverSync }),
    await prepareHighwater({ brokers }),
  ] as const;
  try {
    for (const server of servers) {
      await server.start();
      const admin = new Admin({ bootstrap: server.bootstrap });
      await admin.createTopic({ name: TOPIC, partitions: baseline.partitions }).finally(() => admin.close());
    }
    await inTurns(servers, WARM_UP_RUNS, unbatched);
    console.log(
      `\n${formatPair(`Unbatched, brokers: ${brokers}`, NAMES, await inTurns(servers, runs, unbatched))}`,
    );
    const workload = { ...baseline, brokers, replicas: brokers, minSizeMiB: 8 };
    const batched = await throughputInTurns(client, servers, workload, runs, (figures) => ({
      'Produce, MiB/s': figures.produceMiBPerSecond,
      'Server CPU to produce, s/GiB': figures.produceServerCpu,
    }));
    console.log(`\n${formatPair(`Batched, brokers: ${brokers}`, NAMES, batched)}`);
  } finally {
    await Promise.all(servers.map((server) => server.destroy()));
  }
}

await runMain(async () => {
  const { values } = parseArgs({ options: { runs: { type: 'string' } } });
  const runs = count('--runs', values.runs, 1000) ?? 3;
  const client = await LoadClient.start();
  try {
    for (const brokers of [1, 3]) await compare(client, brokers, runs);
  } finally {
    await client.stop();
  }
});
