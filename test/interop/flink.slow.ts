/** Run by `npm run test:interop` alone. */
import { beforeAll, describe, expect, test } from 'vitest';
import { java, prepareFlink } from './clients.ts';
import { useCluster } from './cluster.ts';
import { numbered, scenarioTimeoutMs, stageFor, until } from './stage.ts';

describe('Flink', { timeout: 2 * scenarioTimeoutMs }, () => {
  const cluster = useCluster();
  let command: string[];
  beforeAll(async () => {
    command = await prepareFlink();
  });

  // With POOLING, the sink finds what to abort through ListTransactions and DescribeProducers.
  test.for(['INCREMENTING', 'POOLING'])(
    'the exactly-once sink with %s ids writes each record once across the death of a broker and a restart of the job',
    async (naming, context) => {
      const { observer, start, repeat, heal } = stageFor(cluster(), java, context);
      const [from, to] = [await observer.createTopic(), await observer.createTopic()];
      const values = async (topic: string) =>
        (await observer.records(topic)).map(({ value }) => value).sort();
      const catchUp = async (): Promise<void> => {
        const inputCount = (await values(from)).length;
        await until(async () => (await values(to)).length > inputCount);
      };
      await start({ prepare: () => Promise.resolve([...command, from, to, naming]) });
      const stopWriting = repeat((round) => observer.write(from, round % 3, numbered(3, 3 * round)));

      await catchUp();
      await observer.inSync('__transaction_state');
      // Each broker leads a partition of each topic, and coordinates some of the sink's ids.
      await observer.broker(1).kill();
      await catchUp();
      await observer.write(from, 0, [...numbered(100), { key: null, value: 'crash' }]);
      await catchUp();
      await heal();
      await stopWriting();

      const inputs = await values(from);
      await until(async () => expect(await values(to)).toEqual(inputs));
    },
  );
});
