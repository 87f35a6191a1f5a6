/** Abuse of `highwater dev` under a cap of 512 MiB, which Kafka's port and the gateway share. */
import { buildBatch } from '@highwater/log-engine';
import { describe, expect, test } from 'vitest';
import { connectTo, createTopic, produce } from '../broker/support.ts';
import { eventually } from '../support/index.ts';
import { halfSentBodies, halfSentFrames, inflatingBatches, inflatingBodies, target } from './abuses.ts';
import { MIB } from './capped.ts';
import { Crowd } from './crowd.ts';
import { GIB, httpHead, prefix, zeros } from './inputs.ts';
import { Rig, TARGET } from './rig.ts';

// The peaks are read from /proc.
describe.runIf(process.platform === 'linux')('under the cap', () => {
  const rig = Rig.use();
  const wire = () => connectTo(rig.capped.server);

  test('the broker sizes its bound from the cap', () =>
    rig.withstand(async () => expect(await rig.metric('request_memory_max_bytes')).toBe(128 * MIB)));

  test('200 frames that claim 2 GiB', () =>
    rig.withstand(async () => {
      const crowd = await Crowd.gather(rig.kafka, 200, [prefix(2 * GIB - 1), zeros.subarray(0, 1000)]);
      await eventually(() => crowd.closedCount === 200);
      await eventually(() => rig.capped.server.output().includes('a frame of 2147483647 bytes'));
    }));

  // Snappy cannot shrink anything to less than a 22nd, so a request has room for no more than 2 GiB of it.

  test.each([
    ['gzip', 10, 2],
    ['zstd', 10, 4],
    ['lz4', 10, 2],
    ['snappy', 2, 2],
  ] as const)('%s batches that inflate to %i GiB, %i at once', (codec, gib, count) =>
    rig.withstand(() => inflatingBatches(rig, count, codec, gib * GIB)),
  );

  test('6 gzip bodies that inflate to 10 GiB', () => rig.withstand(() => inflatingBodies(rig, 6)));

  test('JSON nested a million deep, in every kind of body', () =>
    rig.withstand(async () => {
      const v2 = 'application/vnd.kafka.json.v2+json';
      const made = await rig.call('POST', '/consumers/deep', '{"name":"one"}', { 'content-type': v2 });
      expect(made.status).toBe(200);
      const [json, instance] = ['application/json', '/consumers/deep/instances/one'];
      const bodies = [
        ['POST', `/v1/topics/${TARGET}/records`, json, '{"value":'],
        ['POST', `/v1/topics/${TARGET}/records`, 'application/x-ndjson', '{"value":'],
        ['POST', `/v1/topics/${TARGET}/records?format=json`, 'text/plain', ''],
        ['POST', `/v1/topics/${TARGET}/read`, json, ''],
        ['POST', '/v1/topics', json, ''],
        ['PATCH', `/v1/topics/${TARGET}`, json, ''],
        ...['poll', 'ack', 'extend', 'release'].map((verb) => ['POST', `/v1/groups/deep/${verb}`, json, '']),
        ['PUT', '/v1/groups/deep/offsets', json, ''],
        ['POST', `/topics/${TARGET}`, v2, '{"records":[{"value":'],
        ['POST', `/topics/${TARGET}/partitions/0`, v2, '{"value_schema":'],
        ['POST', '/consumers/deep', v2, ''],
        ...['subscription', 'assignments', 'offsets', 'positions'].map((path) => [
          'POST',
          `${instance}/${path}`,
          v2,
          '',
        ]),
      ];
      for (const [method, path, type, opening] of bodies) {
        const { status, text } = await rig.call(method, path, opening + '['.repeat(1_000_000), {
          'content-type': type,
        });
        expect(`${path}: ${status} ${text}`).toMatch(/: 4(00|22) .*(512 levels|not JSON text)/);
      }
    }));

  test('5,000 idle connections to each port', () =>
    rig.withstand(async (nextRound) => {
      const [kafka, http] = await Promise.all([
        Crowd.gather(rig.kafka, 5_000),
        Crowd.gather(rig.http, 5_000),
      ]);
      await eventually(() => http.closedCount >= 5_000 - 2_048);
      await nextRound();
      expect(kafka.closedCount).toBe(0);
      expect(
        (await produce(await wire(), target, buildBatch([{ timestampMs: 1, value: 'new' }]))).error,
      ).toBe('NONE');
      const newcomer = await Crowd.gather(rig.http, 1, [httpHead('GET', '/healthz')]);
      await eventually(() => newcomer.countOf(200) === 1);
    }));

  test('200 half-sent frames of 100 MiB, and then a whole one', () =>
    rig.withstand(async () => {
      await halfSentFrames(rig, 200, 100 * MIB);
      const batch = buildBatch([{ timestampMs: Date.now(), value: zeros.subarray(0, 100 * MIB - 1000) }]);
      const writer = await wire();
      const topic = await createTopic(writer, 1, { 'max.message.bytes': 100 * MIB });
      expect((await produce(writer, topic, batch)).error).toBe('NONE');
    }));

  test('200 half-sent bodies of 4 MiB', () =>
    rig.withstand(async () => void (await halfSentBodies(rig, 200, 4 * MIB))));
});

describe.runIf(process.platform === 'linux')('under the cap, with TLS', () => {
  const rig = Rig.use({ usesTls: true });

  test('200 half-sent frames of 1 MiB', () =>
    rig.withstand(async () => void (await halfSentFrames(rig, 200, MIB))));
});
