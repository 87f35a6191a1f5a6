import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { describeWith, kcat, sharedKafka, uniqueName } from '../../test/support/index.ts';
import { type Load, LoadClient, loadOf } from '../load-client.ts';
import { prepareServer } from '../servers.ts';
import { timeStart, Trial } from '../trial.ts';
import { baseline } from '../workloads.ts';

describeWith(['kafka', 'kcat'], "the benchmark's client", () => {
  let client: LoadClient;
  beforeAll(async () => {
    client = await LoadClient.start();
  });
  afterAll(() => client.stop());

  async function emptyTopic(): Promise<Load> {
    const { bootstrap } = await sharedKafka();
    const load = {
      ...loadOf(baseline, { bootstrap, topic: uniqueName(), sizeMiB: 0 }),
      replicas: 1,
      topicSettings: {},
      partitions: 1,
      records: 2,
    };
    await client.createTopic(load);
    return load;
  }

  test('accepts the records it wrote, and notices any that are missing, repeated, moved or changed', async () => {
    const load = await emptyTopic();
    await client.produce(load);
    expect(await client.consume(load)).toBeGreaterThan(0);
    await expect(client.consume({ ...load, records: 3 })).rejects.toThrow('holds 2 records, not 3');

    const { stdout } = await kcat(['-C', '-e', '-b', load.bootstrap, '-t', load.topic, '-f', '%s']);
    const [first, second] = [stdout.subarray(0, 1024), stdout.subarray(1024)];
    const consumeCopy = async (...values: Buffer[]): Promise<number> => {
      const copy = await emptyTopic();
      const input = Buffer.concat(values.flatMap((value) => [value, Buffer.from('|')]));
      await kcat(['-P', '-D', '|', '-b', copy.bootstrap, '-t', copy.topic], { input });
      return client.consume(copy);
    };
    expect(await consumeCopy(first, second)).toBeGreaterThan(0);
    await expect(consumeCopy(second, first)).rejects.toThrow('Wrong record at offset 0');
    await expect(consumeCopy(first, first)).rejects.toThrow('Wrong record at offset 1');
    await expect(consumeCopy(first, Buffer.from(second).fill('!', 1023))).rejects.toThrow('at offset 1');
  });

  test.runIf(process.platform === 'linux')(
    'takes every figure from Highwater',
    { timeout: 180_000 },
    async () => {
      const workload = {
        ...baseline,
        brokers: 1,
        replicas: 1,
        producers: 3,
        readsFromDisk: true,
      };
      const server = await prepareServer.highwater(1);
      onTestFinished(() => server.destroy());
      const pace = {
        produceSeconds: 0,
        consumeSeconds: 0,
        latencySeconds: 1,
        minWarmUpSeconds: 0,
        maxWarmUpSeconds: 0,
      };
      const trial = new Trial(client, server, workload, pace);
      const { consumeServerCpu, compilerPercent, ...figures } = {
        readyMs: await timeStart(client, server, workload),
        ...(await trial.warmUp()),
        ...(await trial.throughput(32)),
        ...(await trial.latency(1)),
      };
      expect(Object.keys(figures)).toHaveLength(11);
      for (const [name, value] of Object.entries(figures)) expect(value, name).toBeGreaterThan(0);
      // So little reading may take less than one tick of the kernel's clock.
      expect(consumeServerCpu).toBeGreaterThanOrEqual(0);
      expect(compilerPercent).toBe(0);
      await trial.end();
    },
  );
});
