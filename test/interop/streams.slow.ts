/** Run by `npm run test:interop` alone. */
import { describe, expect, test } from 'vitest';
import { tempDir, uniqueName } from '../support/index.ts';
import type { Adapter } from './adapter.ts';
import { java } from './clients.ts';
import { heal, useCluster } from './cluster.ts';
import { endsOf, scenarioTimeoutMs, stageFor, until } from './stage.ts';

describe('Kafka Streams', { timeout: 2 * scenarioTimeoutMs }, () => {
  const cluster = useCluster();

  test.for(['at_least_once', 'exactly_once_v2'])(
    '%s counts words across the death of a broker, and again from its changelog',
    async (guarantee, context) => {
      const { observer, start, repeat } = stageFor(cluster(), java, context);
      const [from, to] = [await observer.createTopic(), await observer.createTopic()];
      const applicationId = uniqueName('word-count');
      const startCounting = async (): Promise<Adapter> => {
        const instance = await start();
        await instance.call('countWords', {
          applicationId,
          from,
          to,
          stateDir: tempDir('streams'),
          guarantee,
        });
        return instance;
      };

      const writer = await start();
      await writer.call('openProducer', {});
      const expected: Record<string, number> = {};
      const write = async (round: number): Promise<void> => {
        const lines = Array.from(
          { length: 20 },
          (_, line) => `the w${line} r${round % 7} the x${(round * line) % 31}`,
        );
        for (const word of lines.join(' ').split(' ')) expected[word] = (expected[word] ?? 0) + 1;
        await writer.call('send', {
          topic: from,
          records: lines.map((value, line) => ({ key: String(line), value })),
        });
      };
      const counts = async (): Promise<Record<string, number>> =>
        Object.fromEntries((await observer.records(to)).map(({ key, value }) => [key, Number(value)]));
      const countOn = async (): Promise<void> => {
        const sentBefore = expected.the ?? 0;
        await until(async () => ((await counts()).the ?? 0) > sentBefore + 400);
      };

      let application = await startCounting();
      const stopWriting = repeat(write);
      await until(async () => 'the' in (await counts()));
      const internal = (suffix: string) =>
        `${applicationId}-KSTREAM-AGGREGATE-STATE-STORE-0000000003-${suffix}`;
      for (const topic of ['__consumer_offsets', internal('repartition'), internal('changelog')]) {
        await observer.inSync(topic);
      }
      // The coordinator also leads a partition of each topic.
      await (await observer.coordinator(applicationId)).kill();
      await countOn();
      if (guarantee === 'exactly_once_v2') {
        // The next instance has another transactional id, so what this one leaves open ends by its timeout.
        await application.kill();
        application = await startCounting();
        await countOn();
      }
      await stopWriting();
      // At least once would allow more, but only where a task restarts, and a broker's death should restart none.
      await until(async () => expect(await counts()).toEqual(expected));

      await heal(cluster());
      const ends = endsOf(await observer.records(from));
      await until(async () => expect(await observer.committed(applicationId, from)).toEqual(ends));
      // Streams deletes what it has committed of a repartition topic.
      await until(async () => expect(await observer.records(internal('repartition'))).toEqual([]));
      await application.kill();
      await startCounting();
      await write(1);
      await until(async () => expect(await counts()).toEqual(expected));
    },
  );
});
