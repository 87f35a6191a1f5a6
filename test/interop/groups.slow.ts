/** What only some clients can show of groups. Run by `npm run test:interop` alone. */
import { describe, expect, test } from 'vitest';
import { uniqueName } from '../support/index.ts';
import type { Adapter } from './adapter.ts';
import { chosenClients, java } from './clients.ts';
import { heal, useCluster } from './cluster.ts';
import type { Handover } from './protocol.ts';
import {
  balanced,
  caughtUp,
  endsOf,
  fill,
  numbered,
  readBy,
  scenarioTimeoutMs,
  stageFor,
  until,
} from './stage.ts';

const quickHeartbeats = { 'heartbeat.interval.ms': '500' };
const CONSUMER_MEMBER_TYPE = 1;

/** Who has each partition after these handovers, and each time that one was given while another member had it. */
function replay(handovers: readonly Handover[]) {
  const owners = new Map<number, string | undefined>();
  const conflicts: string[] = [];
  for (const { event, member, partitions } of handovers) {
    for (const partition of partitions) {
      if (owners.has(partition) && owners.get(partition) !== member)
        conflicts.push(`${partition} was ${event} for ${member} while ${owners.get(partition)} had it`);
      if (event === 'assigned') owners.set(partition, member);
      else owners.delete(partition);
    }
  }
  return { owners, conflicts };
}

describe('groups', { timeout: 2 * scenarioTimeoutMs }, () => {
  const cluster = useCluster();

  test('members join, leave and are killed while the coordinator fails over', async (context) => {
    const { observer, join, repeat } = stageFor(cluster(), java, context);
    const topic = await observer.createTopic(6);
    const group = uniqueName();
    const settings = { ...quickHeartbeats, 'enable.auto.commit': 'false', 'session.timeout.ms': '6000' };
    const everyone: Adapter[] = [];
    const live: Adapter[] = [];
    const add = async (): Promise<void> => {
      const member = await join({ topic, group, settings });
      everyone.push(member);
      live.push(member);
    };
    const leave = async (): Promise<unknown> => live.shift()?.call('leave', {});
    const kill = async (): Promise<unknown> => live.shift()?.kill();
    const commits = () => everyone.flatMap((member) => member.commits);

    const stopWriting = repeat(() => fill(observer, topic, 3));
    await Promise.all([add(), add()]);
    for (const change of [add, kill, add, leave, () => Promise.all([kill(), add()])]) {
      await balanced(live, 6);
      await observer.inSync('__consumer_offsets');
      const coordinator = await observer.coordinator(group);
      const counts = live.map((member) => member.commits.length);
      await until(() => live.every((member, index) => member.commits.length > (counts[index] ?? 0)));
      await Promise.all([change(), coordinator.kill()]);

      const acknowledged = commits();
      const committed = await observer.committed(group, topic);
      expect(acknowledged.filter(({ partition, offset }) => offset > (committed[partition] ?? 0))).toEqual(
        [],
      );
      await balanced(live, 6);
      await heal(cluster());
      await observer.inSync(topic);
    }
    await stopWriting();
    await caughtUp(observer, topic, everyone);

    // Later commits would hide a lost one, but the records that it covered would be committed twice.
    const inOrder = commits().sort((a, b) => a.partition - b.partition || a.from - b.from);
    const repeated = inOrder.filter((commit, index) => {
      const previous = inOrder[index - 1];
      return previous?.partition === commit.partition && commit.from < previous.offset;
    });
    expect(repeated).toEqual([]);
  });

  test('a static member gets its partitions back without a rebalance, and fences its twin', async (context) => {
    const { observer, join } = stageFor(cluster(), java, context);
    const topic = await observer.createTopic(4);
    const group = uniqueName();
    const joinAs = (id: string): Promise<Adapter> =>
      join({ topic, group, settings: { ...quickHeartbeats, 'group.instance.id': id } });
    const leader = await joinAs('a');
    await balanced([leader], 4);
    const other = await joinAs('b');
    await balanced([leader, other], 4);
    const { assignment } = leader;

    await leader.kill();
    const reborn = await joinAs('a');
    await until(() => expect(reborn.assignment).toEqual(assignment));
    const twin = await joinAs('a');
    await until(() => expect(twin.assignment).toEqual(assignment));
    await until(() => expect(reborn.log).toContain('FencedInstanceIdException'));

    // The next coordinator must know the instance by its latest member id.
    await observer.inSync('__consumer_offsets');
    await (await observer.coordinator(group)).kill();
    await fill(observer, topic, 10);
    const stored = await caughtUp(observer, topic, [twin, other]);
    await until(async () => expect(await observer.committed(group, topic)).toEqual(endsOf(stored)));
    expect([twin.revocations, other.revocations]).toEqual([[], []]);
    const { members } = await observer.group(group);
    expect(members.map(({ groupInstanceId }) => groupInstanceId).sort()).toEqual(['a', 'b']);
  });

  test('the cooperative assignor takes away only the partitions that move', async (context) => {
    const { observer, join, repeat } = stageFor(cluster(), java, context);
    const topic = await observer.createTopic(4);
    const group = uniqueName();
    const assignor = 'org.apache.kafka.clients.consumer.CooperativeStickyAssignor';
    const settings = { ...quickHeartbeats, 'partition.assignment.strategy': assignor };
    const stopWriting = repeat(() => fill(observer, topic, 2));
    const first = await join({ topic, group, settings });
    await balanced([first], 4);
    const second = await join({ topic, group, settings });
    await balanced([first, second], 4);
    const moved = second.assignment;
    expect(await observer.group(group)).toMatchObject({ protocolData: 'cooperative-sticky' });

    await second.call('leave', {});
    await balanced([first], 4);
    expect(first.revocations.toSorted()).toEqual(moved);
    await stopWriting();
    await caughtUp(observer, topic, [first, second]);
  });

  test('fifty members roll to the consumer protocol under load, and no partition has two owners', async (context) => {
    const { observer, start, repeat } = stageFor(cluster(), java, context);
    const [memberCount, partitionCount, waveSize] = [50, 100, 5];
    const topic = await observer.createTopic(partitionCount);
    const group = uniqueName();
    // The members share a process, so that their reports come in the order in which things happened.
    const [members, writer] = await Promise.all([start(), start()]);
    const shareEvenly = (): Promise<void> =>
      until(() => {
        const owners = [...replay(members.handovers).owners.values()];
        expect(owners).toHaveLength(partitionCount);
        expect(new Set(owners).size).toBe(memberCount);
      });
    for (let index = 0; index < memberCount; index++)
      await members.call('join', { topic, group, member: `old-${index}`, settings: quickHeartbeats });
    await shareEvenly();
    await writer.call('openProducer', {});
    const stopWriting = repeat((round) => writer.call('send', { topic, records: numbered(20, 20 * round) }));

    for (let index = 0; index < memberCount; index++) {
      await members.call('leave', { member: `old-${index}` });
      await members.call('join', { topic, group, member: `new-${index}`, protocol: 'consumer' });
      if ((index + 1) % waveSize === 0) await shareEvenly();
    }
    await stopWriting();
    await caughtUp(observer, topic, [members]);
    expect(replay(members.handovers).conflicts).toEqual([]);
    const types = (await observer.consumerGroup(group)).members.map(({ memberType }) => memberType);
    expect(types).toEqual(Array(memberCount).fill(CONSUMER_MEMBER_TYPE));
  });

  test('the clients whose defaults include the range assignor share a group', async (context) => {
    const { observer, start } = stageFor(cluster(), java, context);
    const mixed = chosenClients().filter(({ name }) => name !== 'kafkajs' && name !== 'franz-go');
    const topic = await observer.createTopic(mixed.length);
    const group = uniqueName();
    const members = await Promise.all(mixed.map((client) => start(client)));
    await Promise.all(members.map((member) => member.call('join', { topic, group })));
    await balanced(members, mixed.length);
    await fill(observer, topic, 10);
    const stored = await caughtUp(observer, topic, members);
    expect(readBy(...members)).toEqual(stored);
  });
});
