/** Data folders that go missing under real brokers, and the command that gives up on them. */
import { renameSync, rmSync } from 'node:fs';
import { expect, test } from 'vitest';
import { commandLine } from '../cli/command-line.ts';
import { describeWith, eventually, type ProcessCluster } from '../support/index.ts';
import {
  createTopic,
  numbers,
  PATIENT,
  readPartition,
  runningCluster,
  segmentsOf,
  settled,
  STEADY,
  writePartition,
} from './support.ts';

const VALUES = numbers(100, 200);

/** Stops the brokers cleanly, changes their folders, and starts them again. */
async function restartAfter(cluster: ProcessCluster, change: (broker) => void) {
  await Promise.all(cluster.brokers.map((broker) => broker.stop()));
  cluster.brokers.forEach(change);
  await cluster.start();
}

describeWith(['kcat'], 'lost folders', () => {
  test('unmounted volumes cost nothing, a lost segment only itself, and lost disks need consent', async () => {
    const cluster = await runningCluster({ redis: false, controllerSettings: STEADY });
    const cli = commandLine(() => ({ HIGHWATER_BOOTSTRAP: cluster.bootstrap }));
    const waiting = () =>
      eventually(async () => {
        const { code, stdout } = await cli.run('cluster accept-loss');
        expect(code).toBe(2);
        return stdout;
      }, PATIENT);
    await createTopic(cluster, { name: 'orders', partitions: 1, config: { 'segment.bytes': 4096 } });
    await writePartition(cluster.bootstrap, 'orders', VALUES);
    await settled(cluster, 'orders');

    await restartAfter(cluster, ({ dataDir }) => renameSync(dataDir, `${dataDir}-unmounted`));
    expect(await waiting()).toMatch(/^orders +0 +broker \d +every record +broker \d, broker \d/m);
    expect((await cli.run('cluster status --check')).code).toBe(2);
    for (const broker of cluster.brokers) {
      await broker.stop();
      rmSync(broker.dataDir, { recursive: true });
      renameSync(`${broker.dataDir}-unmounted`, broker.dataDir);
      await cluster.start();
    }
    await settled(cluster, 'orders');
    expect(await readPartition(cluster.bootstrap, 'orders')).toEqual(VALUES);

    const startOffset = Number(/(\d+)\.log$/.exec(segmentsOf(cluster.broker(1))[1])[1]);
    await restartAfter(cluster, (broker) => rmSync(segmentsOf(broker)[0]));
    await eventually(() => /the log now starts later/.test(cluster.output()), PATIENT);
    await settled(cluster, 'orders');
    expect(await cli.text('consume orders')).toBe(`${VALUES.slice(startOffset).join('\n')}\n`);

    await restartAfter(cluster, ({ dataDir }) => rmSync(dataDir, { recursive: true }));
    await waiting();
    expect(await cli.json('cluster accept-loss --topic other --yes')).toEqual({ partitions: [] });
    expect(await cli.json('cluster accept-loss --topic orders --yes')).toMatchObject({
      partitions: [{ topic: 'orders', partition: 0, firstLostOffset: 0, isAccepted: true }],
    });
    await settled(cluster, 'orders');
    await writePartition(cluster.bootstrap, 'orders', ['anew']);
    expect(await readPartition(cluster.bootstrap, 'orders')).toEqual(['anew']);
  }, 180_000);
});
