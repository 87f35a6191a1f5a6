/**
 * `npm run bench:failover` compares how Highwater and Apache Kafka get over the loss of a broker. Each runs as
 * three brokers with its stock timeouts, and its controllers are never the victim. Topics have three replicas and
 * min.insync.replicas=2, and the producer is idempotent at acks=all. The figures, with Highwater's targets:
 * - Writes resume (2 s after kill -9, 5 s after SIGSTOP): the client sends 100 B to each of 6 partitions every 20
 *   ms. The time runs from the signal until every partition has acknowledged a record that was sent after it.
 * - Rolling restart (no failed send): under the same load, each broker gets SIGTERM and is started again.
 * - Leaders moved (3 s): from the kill -9 until a consumer has the end offset of every partition of the large
 *   topic.
 * - Idle broker (5% of a core): each broker's CPU over 10 s, with the large topic and no client.
 *
 * Before each failure all replicas are in sync and each broker leads a third of the partitions. The brokers take
 * turns as the victim, and a random wait puts the signal anywhere between two heartbeats. Kafka waits out the
 * session after a kill -9 too, whereas Highwater fences a broker whose connection has closed and not come back.
 *
 * The client's request timeout, metadata age and backoffs are shortened in FailoverClient.java, alike for both, so
 * that the server is what is measured. A request that goes to a frozen broker can still add up to 1 s.
 */
import { parseArgs } from 'node:util';
import { commonFlags, commonOptions, count } from '../options.ts';
import { compareSamples, formatRows, type Row } from '../report.ts';
import { type ServerName, serverNames } from '../servers.ts';
import { beginSession, runMain } from '../session.ts';
import { type Plan, runFailoverTrial, type Samples, startFailoverClient } from './trial.ts';

const usage = `Usage: npm run bench:failover -- [options]

  --runs N        failures of each kind on each server (default 3)
  --partitions N  partitions of the large topic (default 3000)
  --server NAME   run only ${serverNames.join(' or ')}
  --json FILE     also write every measurement to FILE`;

function rowsOf({ partitions }: Plan): Record<keyof Samples, Row> {
  return {
    killMs: { label: 'Writes resume after kill -9, ms', decimals: 0 },
    pauseMs: { label: 'Writes resume after SIGSTOP, ms', decimals: 0 },
    rollingFailedSends: { label: 'Rolling restart: failed sends', decimals: 0 },
    rollingAcknowledgedSends: { label: 'Rolling restart: sends while it lasted', decimals: 0 },
    rollingSlowestSendMs: { label: 'Rolling restart: slowest send, ms', decimals: 0 },
    leadersMovedMs: { label: `${partitions} partitions: leaders moved after kill -9, ms`, decimals: 0 },
    idleCpuPercent: { label: `${partitions} partitions: idle broker, % of a core`, decimals: 1 },
  };
}

async function main(): Promise<void> {
  const { values } = parseArgs({ options: { ...commonFlags, partitions: { type: 'string' } } });
  const options = commonOptions(values, 3);
  if (options.help) {
    console.log(usage);
    return;
  }
  const partitions = count('--partitions', values.partitions, 10_000) ?? 3_000;
  if (partitions < 3) throw new Error('--partitions must be at least 3, so that every broker leads one');
  const plan = { runs: options.runs, partitions, idleMs: 10_000 };
  const save = await beginSession(['kafka', 'redis'], options);

  const samples: Partial<Record<ServerName, Samples>> = {};
  const client = await startFailoverClient();
  try {
    for (const server of options.servers) {
      samples[server] = await runFailoverTrial(client, server, plan, (step) =>
        console.error(`${server}: ${step}`),
      );
      save({ plan, samples });
    }
  } finally {
    await client.stop();
  }

  const summary = Object.entries(rowsOf(plan)).map(([figure, row]) => ({
    figure,
    ...row,
    ...compareSamples((server) => samples[server]?.[figure as keyof Samples] ?? []),
  }));
  save({ plan, summary, samples });
  console.log(`\n${formatRows('Three brokers', summary)}`);
}

await runMain(main);
