/** What tests do to a server in more than one setting. Each resolves once the server has dealt with it. */
import { Fetch, Produce } from '@highwater/protocol';
import { expect } from 'vitest';
import { fetchRequest, produceRequest, range } from '../broker/support.ts';
import { eventually } from '../support/index.ts';
import { MIB } from './capped.ts';
import { Crowd } from './crowd.ts';
import { frameOf, GIB, httpHead, INFLATING, inflatingBatch, postHead, prefix, zeros } from './inputs.ts';
import { type Rig, TARGET } from './rig.ts';

export const PATIENTLY = { timeoutMs: 150_000 };
export const target = { name: TARGET, topicId: '' };

/** Long enough for the server to have given up on a first stalled sender, and admitted the next. */
async function untilEviction(rig: Rig, start: () => Promise<Crowd>): Promise<Crowd> {
  const before = await rig.metric('evicted_connections_total');
  const crowd = await start();
  await eventually(async () => (await rig.metric('evicted_connections_total')) > before, {
    ...PATIENTLY,
    intervalMs: 100,
  });
  return crowd;
}

export function halfSentFrames(rig: Rig, count: number, sizeBytes: number): Promise<Crowd> {
  return untilEviction(rig, () =>
    Crowd.gather(rig.kafka, count, [prefix(sizeBytes), zeros.subarray(0, sizeBytes / 2)]),
  );
}

export async function halfSentBodies(rig: Rig, count: number, sizeBytes: number): Promise<Crowd> {
  const crowd = await Crowd.gather(rig.http, count, [
    postHead(TARGET, sizeBytes),
    zeros.subarray(0, sizeBytes / 2),
  ]);
  await eventually(() => crowd.doneCount === count && crowd.countOf(429) > 0, PATIENTLY);
  return crowd;
}

export async function inflatingBatches(
  rig: Rig,
  count: number,
  codec: keyof typeof INFLATING,
  sizeBytes: number,
): Promise<void> {
  const frame = frameOf(
    Produce,
    9,
    produceRequest(target, inflatingBatch(codec, sizeBytes), { timeoutMs: 60_000 }),
  );
  const crowd = await Crowd.gather(rig.kafka, count, [frame]);
  await eventually(() => crowd.answers.length + crowd.closedCount >= count, PATIENTLY);
  expect(crowd.answers.length).toBeGreaterThan(0);
  for (const answer of crowd.answers) expect(answer).toContain(`more than the limit of ${64 * MIB} bytes`);
}

export async function inflatingBodies(rig: Rig, count: number, sizeBytes = 10 * GIB): Promise<void> {
  const body = INFLATING.gzip(sizeBytes);
  const crowd = await Crowd.gather(rig.http, count, [
    postHead(TARGET, body.length, { 'content-encoding': 'gzip' }),
    body,
  ]);
  await eventually(() => crowd.countOf(413) + crowd.countOf(429) === count, PATIENTLY);
  expect(crowd.answers.join()).toContain('once decompressed');
}

/** The target must hold more than the sockets' buffers take. */
export async function unreadFetches(
  rig: Rig,
  count: number,
  { untilHeldBytes }: { untilHeldBytes: number },
): Promise<void> {
  const frame = frameOf(Fetch, 12, fetchRequest(target, [{}], { maxBytes: 50 * MIB }));
  await Crowd.gather(rig.kafka, count, [Buffer.concat(range(500).map(() => frame))], { reads: false });
  await eventually(async () => (await rig.metric('request_memory_bytes')) > untilHeldBytes, {
    ...PATIENTLY,
    intervalMs: 100,
  });
}

export async function fillTarget(rig: Rig): Promise<void> {
  const headers = { 'content-type': 'application/octet-stream' };
  for (let count = 0; count < 24; count++) {
    const { status } = await rig.call(
      'POST',
      `/v1/topics/${TARGET}/records`,
      Buffer.alloc(MIB - 1000, 'x'),
      headers,
    );
    expect(status).toBe(200);
  }
}

export const readOfTarget = (maxBytes: number): string =>
  httpHead('GET', `/v1/topics/${TARGET}/records?from=earliest&maxBytes=${maxBytes}`);
