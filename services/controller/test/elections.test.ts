import { NO_LEADER } from '@highwater/metadata';
import { ErrorCode } from '@highwater/protocol';
import { describe, expect, test } from 'vitest';
import { incrementalAlterConfigs } from '../src/admin/alter-configs.ts';
import { electLeaders } from '../src/admin/elect-leaders.ts';
import { electPreferredLeaders } from '../src/decisions/elections.ts';
import { worldWithTopic } from './world.ts';

describe('elections from the ISR', () => {
  test('the first running member takes over, under a new leader epoch', () => {
    const world = worldWithTopic();
    world.silence(1);
    expect(world.partition()).toMatchObject({
      leader: 2,
      isr: [2, 3],
      elr: [],
      leaderEpoch: 1,
      partitionEpoch: 1,
    });
  });

  test('a replica outside the ISR is passed over', () => {
    const world = worldWithTopic();
    world.setIsr([1, 3]);
    world.silence(1);
    expect(world.partition().leader).toBe(3);
  });

  test('losing a follower keeps the leader epoch', () => {
    const world = worldWithTopic();
    world.silence(3);
    expect(world.partition()).toMatchObject({ leader: 1, isr: [1, 2], leaderEpoch: 0, partitionEpoch: 1 });
  });

  test('leadership returns to the first replica only once it is in sync', () => {
    const world = worldWithTopic();
    world.silence(1);
    world.heartbeat(1);
    expect(electPreferredLeaders(world)).toBeUndefined();
    world.setIsr([1, 2, 3]);
    world.apply(electPreferredLeaders(world));
    expect(world.partition()).toMatchObject({ leader: 1, leaderEpoch: 2 });
  });
});

describe('eligible leader replicas', () => {
  test('only those that leave an ISR which falls below its minimum are eligible', () => {
    const world = worldWithTopic();
    world.silence(3, 2, 1);
    expect(world.partition()).toMatchObject({ leader: NO_LEADER, isr: [], elr: [1, 2] });
    world.start(3, { clean: true });
    world.reportLogEnd(3, 0, 1000);
    expect(world.partition().leader).toBe(NO_LEADER);
    world.start(2, { clean: true });
    expect(world.partition()).toMatchObject({ leader: 2, isr: [2], elr: [1] });
  });

  test('the last replica standing does not lead again after a crash while another is complete', () => {
    const world = worldWithTopic();
    world.silence(3, 2, 1);
    world.start(1);
    world.reportLogEnd(1, 0, 5);
    expect(world.partition()).toMatchObject({ leader: NO_LEADER, elr: [2], lastKnownElr: [1] });
    world.heartbeat(2);
    expect(world.partition().leader).toBe(2);
  });

  test.each([
    ['a crash', () => ({})],
    ['a wiped disk', () => ({ clean: true, wiped: true })],
    ['a missing folder', (world) => ({ clean: true, lostReplicas: [world.partition()] })],
    ["an older process's marker", (world) => ({ cleanShutdownEpoch: world.sender(1).brokerEpoch - 1 })],
  ])('%s ends eligibility', (_name, optionsOf) => {
    const world = worldWithTopic();
    world.silence(3, 2, 1);
    world.start(1, optionsOf(world));
    expect(world.partition()).toMatchObject({ leader: NO_LEADER, elr: [2] });
  });

  test('they are forgotten once the ISR is back at its minimum', () => {
    const world = worldWithTopic();
    world.silence(3, 2);
    world.heartbeat(3);
    expect(world.partition().elr).toEqual([2]);
    world.setIsr([1, 3]);
    expect(world.partition()).toMatchObject({ elr: [], lastKnownElr: [] });
  });

  test.each(['1', '3'])('they are forgotten when min.insync.replicas changes to %s', (value) => {
    const world = worldWithTopic();
    world.silence(3, 2);
    const configs = [{ name: 'min.insync.replicas', configOperation: 0, value }];
    world.decide(incrementalAlterConfigs, {
      resources: [{ resourceType: 2, resourceName: 't', configs }],
      validateOnly: false,
    });
    expect(world.partition().elr).toEqual([]);
  });

  test("the lowest of the replicas' defaults decides, since its owner would commit alone", () => {
    const world = worldWithTopic();
    world.silence(3);
    world.start(3, { minInsyncReplicas: 1 });
    world.silence(2);
    expect(world.partition()).toMatchObject({ isr: [1], elr: [] });
  });
});

describe('with no complete replica left', () => {
  function crashedWorld(settings = {}) {
    const world = worldWithTopic(settings);
    world.silence(3, 2, 1);
    return world;
  }

  test.each([
    [[0, 10], [0, 20], 2],
    [[0, 20], [0, 10], 1],
    [[0, 20], [1, 10], 2],
  ])('it waits for every candidate: of %j and %j, broker %i leads', (first, second, winner) => {
    const world = crashedWorld();
    world.start(3);
    world.reportLogEnd(3, 9, 99);
    world.start(1);
    world.start(2);
    world.reportLogEnd(1, ...first);
    expect(world.partition().leader).toBe(NO_LEADER);
    world.reportLogEnd(2, ...second);
    expect(world.partition()).toMatchObject({ leader: winner, isr: [winner] });
  });

  test('a candidate whose log has failed is waited for', () => {
    const world = crashedWorld();
    world.start(1);
    world.start(2);
    world.reportLogEnd(1, 0, 10);
    world.reportLogEnd(2, 0, null);
    expect(world.partition().leader).toBe(NO_LEADER);
  });

  test('a lone candidate with a wiped disk does not win, and neither does a replica that is behind', () => {
    const world = crashedWorld({ 'min.insync.replicas': 1 });
    world.start(1, { wiped: true });
    world.reportLogEnd(1, -1, 0);
    expect(world.partition().leader).toBe(NO_LEADER);
    for (const id of [2, 3]) world.start(id);
    world.reportLogEnd(2, 0, 10);
    world.reportLogEnd(3, 0, 5);
    expect(world.partition().leader).toBe(-1);
  });

  test('an unclean election is opt-in, and leaves only the winner trusted', () => {
    const world = crashedWorld({ 'unclean.leader.election.enable': true });
    world.start(3);
    world.reportLogEnd(3, 0, 5);
    expect(world.partition()).toMatchObject({ leader: 3, isr: [3], elr: [] });
  });

  test('an operator can ask for one', () => {
    const world = crashedWorld();
    const elect = () =>
      world.decide(electLeaders, { electionType: 1, topicPartitions: [{ topic: 't', partitions: [0] }] })
        .replicaElectionResults[0].partitionResult[0].errorCode;
    expect(elect()).toBe(ErrorCode.ELIGIBLE_LEADERS_NOT_AVAILABLE);
    world.start(3);
    world.reportLogEnd(3, 0, 5);
    expect([elect(), world.partition().leader]).toEqual([ErrorCode.NONE, 3]);
    expect(elect()).toBe(ErrorCode.ELECTION_NOT_NEEDED);
  });
});
