/**
 * `npm run bench:scrape` times scrapes of three brokers with 1,000 partitions and 100 groups. Every group lags and
 * has moved before each scrape, so every timestamp is read anew.
 */
import { loadavg } from 'node:os';
import { parseArgs } from 'node:util';
import { Admin, Producer } from '@highwater/client';
import { startProcessCluster } from '../test/support/cluster.ts';
import { startService } from '../test/support/service.ts';
import { count } from './options.ts';
import { spread } from './report.ts';
import { neverSync } from './workloads.ts';

const topics = Array.from({ length: 100 }, (_, index) => `topic-${index}`);
const partitionCount = 10;
const groupCount = 100;
const batchCount = 20;
const recordsPerBatch = 10;

/** Each group reads `topicsEach` topics, at a position that is its own and changes with `round`. */
async function placeGroups(admin: Admin, topicsEach: number, round: number): Promise<void> {
  for (let group = 0; group < groupCount; group++) {
    const to = { offset: (group * 7 + round * 13) % (batchCount * recordsPerBatch) };
    const read = [...topics, ...topics].slice(group, group + topicsEach);
    await admin.alterGroupOffsets(
      `group-${group}`,
      read.map((topic) => ({ topic, to })),
    );
  }
}

async function fill(admin: Admin, producer: Producer): Promise<void> {
  for (const name of topics) await admin.createTopic({ name, partitions: partitionCount });
  const records = Array.from({ length: partitionCount * recordsPerBatch }, (_, index) => ({
    partition: index % partitionCount,
    value: 'x'.repeat(100),
  }));
  for (let batch = 0; batch < batchCount; batch++)
    await Promise.all(topics.map((topic) => producer.sendAll(topic, records)));
}

/** A scrape that lacks any group's seconds does not count. */
async function timeScrape(url: string, commitCount: number): Promise<{ tookMs: number; sizeBytes: number }> {
  const startedAtMs = performance.now();
  const body = Buffer.from(await (await fetch(url)).arrayBuffer());
  const tookMs = performance.now() - startedAtMs;
  const found = body.toString().match(/^highwater_consumergroup_lag_seconds\{/gm)?.length ?? 0;
  if (found !== commitCount) throw new Error(`A scrape had ${found} of ${commitCount} lags in seconds.`);
  return { tookMs, sizeBytes: body.length };
}

async function measure(admin: Admin, url: string, runs: number): Promise<void> {
  console.log(
    `Milliseconds a scrape: median (lowest to highest) of ${runs}. Every group has moved before each.`,
  );
  for (const topicsEach of [1, 10, 100]) {
    const commitCount = groupCount * topicsEach * partitionCount;
    const scrapes = [];
    for (let round = 0; round < runs; round++) {
      await placeGroups(admin, topicsEach, round);
      scrapes.push(await timeScrape(url, commitCount));
    }
    const { median, min, max } = spread(scrapes.map(({ tookMs }) => tookMs)) ?? { median: 0, min: 0, max: 0 };
    const figures = `${median.toFixed(0)} (${min.toFixed(0)} to ${max.toFixed(0)})`;
    const size = `${((scrapes[0]?.sizeBytes ?? 0) / 2 ** 20).toFixed(1)} MiB`;
    const shape = `${topicsEach * partitionCount} partitions a group`;
    console.log(
      `${shape.padEnd(26)}${figures.padEnd(24)}${size.padEnd(12)}load ${loadavg()[0]?.toFixed(1) ?? ''}`,
    );
  }
}

async function main(): Promise<void> {
  const runs = count('--runs', parseArgs({ options: { runs: { type: 'string' } } }).values.runs, 100) ?? 5;
  const cluster = await startProcessCluster({ redis: false, settings: neverSync });
  const { bootstrap } = cluster;
  const [admin, producer] = [new Admin({ bootstrap }), new Producer({ bootstrap })];
  const metrics = await startService('metrics', { args: ['--bootstrap', bootstrap] });
  try {
    await fill(admin, producer);
    await measure(admin, `${metrics.url}/metrics`, runs);
  } finally {
    await Promise.all([admin.close(), producer.close({ timeoutMs: 0 }), metrics.kill()]);
    await cluster.kill();
  }
}

try {
  await main();
} catch (error) {
  console.error(error instanceof Error ? error.message : error);
  process.exitCode = 1;
}
