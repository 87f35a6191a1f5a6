/** What a scenario works with, and the checks that several share. */
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, type TestContext } from 'vitest';
import { eventually } from '../support/index.ts';
import { Adapter } from './adapter.ts';
import type { Client } from './clients.ts';
import type { Cluster } from '../support/server.ts';
import { heal } from './cluster.ts';
import { Observer, patience } from './observer.ts';
import type { Commands, Delivered, Message } from './protocol.ts';

export const scenarioTimeoutMs = 240_000;

export interface Stage {
  client: Client;
  observer: Observer;
  /** The group protocol of the members that `join` starts. By default the classic one. */
  protocol?: 'consumer';
  /** Starts the client, or another, in a process that ends with the test. */
  start(other?: Pick<Client, 'prepare'>): Promise<Adapter>;
  /** Like `start`, and joins a group. */
  join(options: Commands['join']): Promise<Adapter>;
  /** Restarts the brokers that were killed. */
  heal(): Promise<void>;
  /** Calls `step` again and again, until the test ends or the returned function is awaited. */
  repeat(step: (round: number) => Promise<unknown>): () => Promise<void>;
}

export type Scenario = (stage: Stage) => Promise<void>;

/** When the test ends, its processes are killed and the cluster is healed. If it failed, their logs are shown. */
export function stageFor(
  cluster: Cluster,
  client: Client,
  context: TestContext,
  protocol?: 'consumer',
): Stage {
  const adapters: Adapter[] = [];
  let hasEnded = false;
  context.onTestFinished(async ({ task }) => {
    hasEnded = true;
    await Promise.all(adapters.map((adapter) => adapter.kill()));
    if (task.result?.state === 'fail') {
      const logs = adapters.map(({ log }, index) => `--- adapter ${index + 1}\n${log}`);
      console.error([`Logs of "${task.name}"`, ...logs, cluster.output()].join('\n'));
    }
    await heal(cluster);
  }, scenarioTimeoutMs);

  const start = async (which: Pick<Client, 'prepare'> = client): Promise<Adapter> => {
    const adapter = new Adapter([...(await which.prepare()), cluster.bootstrap]);
    adapters.push(adapter);
    return adapter;
  };
  return {
    client,
    protocol,
    observer: new Observer(cluster),
    start,
    heal: () => heal(cluster),
    async join(options) {
      const adapter = await start();
      await adapter.call('join', { ...options, protocol });
      return adapter;
    },
    repeat(step) {
      let isStopping = false;
      const loop = async (): Promise<void> => {
        for (let round = 0; !isStopping && !hasEnded; round++) await Promise.all([step(round), sleep(50)]);
      };
      const settled = Promise.allSettled([loop()]);
      return async () => {
        isStopping = true;
        const [outcome] = await settled;
        if (outcome.status === 'rejected') throw outcome.reason;
      };
    },
  };
}

export function until<T>(attempt: () => T | Promise<T>): Promise<T> {
  return eventually(attempt, patience);
}

/** Records whose keys and values hold their numbers. */
export function numbered(count: number, from = 0): Message[] {
  return Array.from({ length: count }, (_, at) => ({ key: `key-${from + at}`, value: String(from + at) }));
}

/** Writes `count` records to each partition. */
export async function fill(observer: Observer, topic: string, count: number): Promise<void> {
  const { partitions } = await until(() => observer.describe(topic));
  await Promise.all(
    partitions.map(({ partitionIndex }) => observer.write(topic, partitionIndex, numbered(count))),
  );
}

/** What the members have read, with any repeats, by partition and offset. */
export function readBy(...members: Adapter[]): Delivered[] {
  return members
    .flatMap(({ records }) => records)
    .sort((a, b) => a.partition - b.partition || a.offset - b.offset);
}

/** Waits until the members have between them read every record of the topic, and nothing else. Returns them. */
export function caughtUp(observer: Observer, topic: string, members: Adapter[]): Promise<Delivered[]> {
  return until(async () => {
    const stored = await observer.records(topic);
    const distinct = new Set(readBy(...members).map(identity));
    expect(
      stored.map(identity).filter((record) => !distinct.has(record)),
      'unread',
    ).toEqual([]);
    expect(distinct.size, 'distinct records read').toBe(stored.length);
    return stored;
  });
}

function identity({ partition, offset, key, value }: Delivered): string {
  return JSON.stringify([partition, offset, key, value]);
}

/** Waits until each partition has one owner among the members, and they own as many as each other. */
export async function balanced(members: Adapter[], partitions: number): Promise<void> {
  await until(() => {
    const assignments = members.map(({ assignment }) => assignment);
    expect(assignments.flat().sort()).toEqual(Array.from({ length: partitions }, (_, index) => index));
    for (const assignment of assignments) expect(assignment).toHaveLength(partitions / members.length);
  });
}

/** The offset after each partition's last record. */
export function endsOf(records: readonly Delivered[]): number[] {
  const ends: number[] = [];
  for (const { partition, offset } of records) ends[partition] = Math.max(ends[partition] ?? 0, offset + 1);
  return ends;
}
