/** Compares this build with another, such as the last release's, on the baseline workload. Neither syncs. */
import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { prepareProcessCluster } from '../test/support/cluster.ts';
import { LoadClient } from './load-client.ts';
import { count } from './options.ts';
import { runMain } from './session.ts';
import { formatPair, throughputInTurns } from './side-by-side.ts';
import { baseline, neverSync } from './workloads.ts';

const usage = `Usage: npm run bench:builds -- --against FILE [--runs N]

  --against FILE  the other build's dist/cli.js
  --runs N        runs of each build (default 7)`;

await runMain(async () => {
  const { values } = parseArgs({ options: { against: { type: 'string' }, runs: { type: 'string' } } });
  if (values.against === undefined) throw new Error(usage);
  if (!existsSync(values.against)) throw new Error(`There is no file ${values.against}`);
  const runs = count('--runs', values.runs, 1000) ?? 7;
  const servers = [
    await prepareProcessCluster({
      brokers: baseline.brokers,
      settings: neverSync,
      cli: resolve(values.against),
    }),
    await prepareProcessCluster({ brokers: baseline.brokers, settings: neverSync }),
  ] as const;
  const client = await LoadClient.start();
  try {
    for (const server of servers) await server.start();
    const samples = await throughputInTurns(client, servers, baseline, runs, (figures) => ({
      'Produce, MiB/s': figures.produceMiBPerSecond,
      'Consume, MiB/s': figures.consumeMiBPerSecond,
      'Server CPU to produce, s/GiB': figures.produceServerCpu,
      'Server CPU to consume, s/GiB': figures.consumeServerCpu,
    }));
    console.log(formatPair('baseline', ['The other build', 'This build'], samples));
  } finally {
    await Promise.all([client.stop(), ...servers.map((server) => server.destroy())]);
  }
});
