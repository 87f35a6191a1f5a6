import { expect, test } from 'vitest';
import { MemberHost } from '../groups/member-host.ts';
import { awaitCoordinator, GROUP_SETTINGS } from '../groups/offsets-topic.ts';
import { simulate } from '../index.ts';

const SETTINGS = {
  ...GROUP_SETTINGS,
  'group.consumer.session.timeout.ms': '1500',
  'group.consumer.heartbeat.interval.ms': '300',
};

test('a member whose session ended joins again, although its group has become a classic one meanwhile', () =>
  simulate(1, async (sim) => {
    const cluster = await sim.cluster({ settings: SETTINGS });
    await cluster.createTopic('t', { replicas: [[1], [2]] });
    await awaitCoordinator(sim, cluster);
    const [old, fresh] = ['old', 'fresh'].map((name) => new MemberHost(sim, cluster, name));
    const consumers = [
      old.start({ sessionTimeoutMs: 1_500, heartbeatIntervalMs: 300 }).consumer,
      fresh.start({ groupProtocol: 'consumer' }).consumer,
    ];
    for (const consumer of consumers) {
      consumer.subscribe(['t']);
      const poll = (): Promise<void> => consumer.poll().then(poll);
      poll().catch(sim.world.fail);
    }
    const shares = (): number[] => consumers.map((consumer) => consumer.assignment().length);
    await sim.until(() => shares().join() === '1,1');

    fresh.pause();
    await sim.sleep(5_000);
    expect(shares()[0]).toBe(2);
    fresh.resume();
    await sim.sleep(5_000);
    expect(shares()).toEqual([1, 1]);
  }));
