/**
 * `npm run bench:transactions` has Kafka's Java producer commit small transactions, one after the other, on three
 * brokers that do not sync. Each has a record of 100 B in each of three partitions with three replicas. Both servers
 * run at once, are warmed up, and take turns. After a turn, a read_committed consumer must find every record.
 */
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { JavaClient } from './java-client.ts';
import { count } from './options.ts';
import { prepareServer, type Server } from './servers.ts';
import { beginSession, runMain } from './session.ts';
import { formatPair, inTurns, type Sample } from './side-by-side.ts';

const BROKERS = 3;
const PRODUCER_COUNTS = [1, 16];
const RUN_SECONDS = 4;
/** A JVM goes on compiling for far longer than Node does. */
const WARM_UP_SECONDS = { kafka: 90, highwater: 15 };

await runMain(async () => {
  const { values } = parseArgs({ options: { runs: { type: 'string' } } });
  const runs = count('--runs', values.runs, 1000) ?? 5;
  await beginSession(['kafka', 'redis-server'], { runs, jsonFile: undefined });
  const servers = [await prepareServer.kafka(BROKERS), await prepareServer.highwater(BROKERS)] as const;
  const client = await JavaClient.start(join(import.meta.dirname, 'TransactionClient.java'), ['-Xmx1G']);
  const measure = async ({ bootstrap }: Server, producers: number, seconds: number): Promise<Sample> => {
    const figures = await client.ask<Sample>('measure', { bootstrap, producers, seconds });
    return {
      'Transactions a second': figures.perSecond,
      'Commit p50, ms': figures.p50Ms,
      'Commit p99, ms': figures.p99Ms,
    };
  };
  try {
    for (const server of servers) await server.start();
    await measure(servers[0], Math.max(...PRODUCER_COUNTS), WARM_UP_SECONDS.kafka);
    await measure(servers[1], Math.max(...PRODUCER_COUNTS), WARM_UP_SECONDS.highwater);
    for (const producers of PRODUCER_COUNTS) {
      const samples = await inTurns(servers, runs, (server) => measure(server, producers, RUN_SECONDS));
      console.log(`${formatPair(`Producers: ${producers}`, ['Apache Kafka', 'Highwater'], samples)}\n`);
    }
  } finally {
    await client.stop();
    for (const server of servers) await server.destroy();
  }
});
