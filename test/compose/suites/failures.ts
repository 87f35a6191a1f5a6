import { expect, test } from 'vitest';
import { eventually } from '../../support/index.ts';
import { Load, readAll } from '../load.ts';
import {
  BROKERS,
  CONTROLLERS,
  docker,
  gateway,
  HIGHWATER_SERVICES,
  PATIENT,
  PROJECT,
  type Stack,
  valuesOf,
} from '../stack.ts';

export function failures(stack: Stack): void {
  function activeAmong(controllers: string[]): Promise<string> {
    return eventually(async () => {
      for (const controller of controllers) {
        if (valuesOf(await stack.scrapeNode(controller), 'highwater_controller_active')[0]) return controller;
      }
      throw new Error(`None of ${controllers} is active`);
    }, PATIENT);
  }

  async function fill(topic: string, count: number): Promise<string[]> {
    const records = Array.from({ length: count }, (_, key) => ({ key, value: `record-${key}` }));
    await gateway(`/topics/${topic}/records`, records);
    const stored = await readAll(topic);
    expect(stored).toHaveLength(count);
    return stored;
  }

  test('killing the leader, the active controller and Redis loses no acknowledged record', async (context) => {
    await gateway('/topics', { name: 'ledger' });
    const load = new Load('ledger');
    async function killUnderLoad(service: string, meanwhile?: () => Promise<unknown>): Promise<void> {
      await load.progress();
      await stack.compose(`kill ${service}`);
      await load.progress();
      await meanwhile?.();
      await stack.heal();
    }
    const leader = async (): Promise<string> =>
      `broker-${(await gateway('/topics/ledger')).partitions[0].leader}`;

    await killUnderLoad(await leader());
    const active = await activeAmong(CONTROLLERS);
    await killUnderLoad(active, () => activeAmong(CONTROLLERS.filter((one) => one !== active)));
    await killUnderLoad('redis');
    // Only controllers that have recovered can replace a leader.
    await killUnderLoad(await leader());
    await context.annotate(`${await load.verify()} records acknowledged`);
  });

  test('a stop is graceful, and down then up keeps topics, records, group offsets and secrets', async () => {
    await gateway('/topics', { name: 'kept', partitions: 2, config: { 'retention.ms': 123_456_789 } });
    const stored = await fill('kept', 100);
    const { id, config } = await gateway('/topics/kept');
    const poll = (limit: number) =>
      gateway('/groups/keeper/poll', { topics: ['kept'], limit, waitMs: 10_000 });
    const first = await poll(30);
    await gateway('/groups/keeper/ack', { receipt: first.receipt });

    const secrets = await stack.secrets();

    await stack.compose('stop');
    const stopped = (await stack.containers()).filter(({ Service }) => HIGHWATER_SERVICES.includes(Service));
    expect(stopped.map(({ Service, ExitCode }) => `${Service} ${ExitCode}`).sort()).toEqual(
      HIGHWATER_SERVICES.map((service) => `${service} 0`).sort(),
    );
    await stack.compose('down');
    expect(await stack.containers()).toEqual([]);
    await stack.heal();

    expect(await stack.secrets()).toEqual(secrets);
    expect(await gateway('/topics/kept')).toMatchObject({ id, config });
    expect(await readAll('kept')).toEqual(stored);
    const read = [...first.records];
    while (read.length < stored.length) {
      const { records, receipt } = await poll(100);
      expect(records).not.toEqual([]);
      read.push(...records);
      await gateway('/groups/keeper/ack', { receipt });
    }
    expect(read.map(({ partition, offset, value }) => `${partition} ${offset} ${value}`).sort()).toEqual(
      stored,
    );
  });

  test.each([
    { when: 'while the others run', stop: 'rm --stop --force broker-2', topic: 'refilled' },
    { when: 'while the stack is down', stop: 'down', topic: 'restored' },
  ])('a broker whose volume is wiped $when rejoins and refills', async ({ stop, topic }) => {
    const stored = await fill(topic, 5_000);
    await stack.compose(stop);
    await docker('volume', 'rm', `${PROJECT}_broker-2`);
    await stack.heal();

    const checksums = (broker: string): Promise<string> =>
      stack.compose(`exec -T ${broker} find . -path '*/${topic}-*.log' -exec sha256sum {} + | sort`);
    const original = await checksums('broker-1');
    expect(original.split('\n')).toHaveLength(3);
    await eventually(async () => expect(await checksums('broker-2')).toBe(original), PATIENT);
    expect(await readAll(topic)).toEqual(stored);
  });

  test('a service that exits is restarted', async () => {
    // From inside, Docker does not take it for a stop that was asked for. The exit may cut this command short.
    await stack.shell(`docker compose exec -T broker-3 sh -c 'kill 1'`, false);
    await eventually(async () => {
      const format = '{{.RestartCount}} {{.State.Health.Status}}';
      expect(await docker('inspect', '-f', format, `${PROJECT}-broker-3-1`)).toBe('1 healthy');
    }, PATIENT);
  });

  test('a topic gets three replicas whatever the start order', async () => {
    await stack.compose('--profile demo down --volumes --timeout 0');
    await stack.compose('up secrets');
    await stack.compose('up --detach --no-deps gateway metrics broker-3');
    await stack.compose('up --detach --no-deps controller-2 redis');
    await eventually(async () => expect((await gateway('/cluster')).brokers).toHaveLength(1), PATIENT);
    await expect(gateway('/topics/early/records', { value: 1 })).rejects.toThrow(
      /default\.replication\.factor/,
    );

    await stack.heal();
    await gateway('/topics/early/records', { value: 1 });
    for (const topic of ['early', '__consumer_offsets']) {
      await gateway('/groups/early/poll', { topics: ['early'] });
      for (const broker of BROKERS) {
        const ends = valuesOf(await stack.scrapeNode(broker), 'highwater_replica_log_end_offset', { topic });
        expect(ends.length, `replicas of ${topic} on ${broker}`).toBeGreaterThanOrEqual(3);
      }
    }
  });
}
