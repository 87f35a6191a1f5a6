import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { clientsOf, range } from '../client/support.ts';
import { startProcessCluster } from '../support/cluster.ts';
import { describeWith, eventually } from '../support/index.ts';
import { Listener } from './event-source.ts';

describeWith(['redis'], 'a stream, with two gateways and three brokers', () => {
  test('has no gap and no repeat while gateways and a leader die under it', async () => {
    const cluster = await startProcessCluster({ controllers: 1, gateways: 2 });
    onTestFinished(() => cluster.kill());
    const { gateways } = cluster;
    const clients = clientsOf(cluster);
    const topic = await clients.topic({ partitions: 3, replicationFactor: 3 });
    const producer = clients.producer();
    await producer.send(topic, { value: 'before the stream', partition: 0 });

    const listener = await Listener.open(`${gateways[0].url}/v1/topics/${topic}/records?from=latest`, {
      route: ({ pathname, search }) => cluster.nextGatewayUrl() + pathname + search,
    });
    let sent = 0;
    let isProducing = true;
    const producing = (async () => {
      for (; isProducing; sent += 30) {
        const records = range(sent, sent + 30).map((n) => ({ value: String(n), partition: n % 3 }));
        expect((await producer.sendAll(topic, records)).filter(({ status }) => status !== 'stored')).toEqual(
          [],
        );
        await sleep(5);
      }
    })();
    /** Waits for records that have not even been sent yet. */
    const flows = () => listener.values(sent + 90);

    await flows();
    await gateways[0].kill();
    await Promise.all([flows(), gateways[0].start()]);
    expect(listener.statuses).toEqual([200, 200]);

    const [{ partitions }] = await clients.admin().describeTopics([topic]);
    await cluster.broker(partitions[0].leader!).kill();
    await flows();
    expect(listener.statuses).toEqual([200, 200]);

    await gateways[1].stop();
    await eventually(() => listener.statuses.length === 3);
    await flows();
    isProducing = false;
    await producing;

    const values = (await listener.values(sent)).map(Number);
    for (const partition of range(0, 3)) {
      const isOfPartition = (n: number) => n % 3 === partition;
      expect(values.filter(isOfPartition)).toEqual(range(0, sent).filter(isOfPartition));
    }
    expect(values).toHaveLength(sent);
  }, 120_000);
});
