import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { buildBatch, buildMarker, compressBatch, type RecordInput, stampBatch } from '@highwater/log-engine';
import { expect, test } from 'vitest';
import { highwaterCli, run, runHighwater, tempDir } from '../support/index.ts';

const nameOf = (baseOffset: number) => `${String(baseOffset).padStart(20, '0')}.log`;

function batchAt(offset: number, records: RecordInput[] = [{ value: 'tide' }]) {
  const batch = buildBatch(records);
  stampBatch(batch, 0, offset, 7);
  return batch;
}

function folderWith(segments: Record<number, Buffer[]>) {
  const folder = tempDir();
  for (const [offset, parts] of Object.entries(segments))
    writeFileSync(join(folder, nameOf(Number(offset))), Buffer.concat(parts));
  return folder;
}

async function dump(...args: string[]) {
  const { code, stdout } = await runHighwater(['log', 'dump', ...args, '--json']);
  const entries = stdout
    .trimEnd()
    .split('\n')
    .map((line) => JSON.parse(line));
  return { code, of: (type: string) => entries.filter((entry) => entry.type === type) };
}

test('gives the records of compressed batches and of ones larger than a page, as text or base64', async () => {
  const record = {
    timestampMs: 5,
    key: Buffer.from([0xff]),
    value: 'a\x1b[2J',
    headers: [{ key: 'h', value: null }],
  };
  const large = 'x'.repeat(1_500_000);
  const folder = folderWith({
    0: [await compressBatch(batchAt(0, [record]), 'gzip'), batchAt(1, [{ value: large }]), batchAt(2)],
    9: [],
  });
  const { code, of } = await dump(folder, '--records');
  expect(code).toBe(0);
  expect(of('batch')[0]).toMatchObject({
    position: 0,
    leaderEpoch: 7,
    compression: 'gzip',
    producerId: null,
    isCrcValid: true,
  });
  expect(of('record')[0]).toEqual({
    type: 'record',
    offset: 0,
    timestamp: 5,
    keyBase64: '/w==',
    value: record.value,
    headers: record.headers,
  });
  expect(of('record').map(({ value }) => value.length)).toEqual([5, large.length, 4]);

  const pipe = 'set -o pipefail; "$0" "$1" log dump "$2" --records | head -n 4';
  const head = await run('bash', ['-c', pipe, process.execPath, await highwaterCli(), folder]);
  expect(head).toEqual({ code: 0, stdout: expect.stringContaining('"value":"a\\u001b[2J"'), stderr: '' });
});

test("shows each marker's outcome and coordinator, and counts none as a record", async () => {
  const producer = { producerId: 4, producerEpoch: 1 };
  const markerAt = (offset: number, isCommit: boolean) => {
    const marker = buildMarker({ ...producer, coordinatorEpoch: 9, isCommit }, 5);
    stampBatch(marker, 0, offset, 7);
    return marker;
  };
  const records = buildBatch([{ value: 'v' }], { ...producer, baseSequence: 0, isTransactional: true });
  const folder = folderWith({ 0: [records, markerAt(1, false), markerAt(2, true), batchAt(3)] });
  const { of } = await dump(folder, '--records');
  expect(of('batch').map((batch) => [batch.transaction, batch.coordinatorEpoch])).toEqual([
    ['records', null],
    ['abort', 9],
    ['commit', 9],
    [null, null],
  ]);
  expect([of('record').map(({ offset }) => offset), of('summary')[0].recordCount]).toEqual([[0, 3], 2]);
  expect((await runHighwater(['log', 'dump', folder])).stdout).toContain(' abort/9 ');
});

test('names the byte of each kind of damage, reads on where it can, and changes nothing', async () => {
  const size = batchAt(0).length;
  const flipped = batchAt(1);
  flipped[size - 2] ^= 1;
  const endless = batchAt(21);
  endless.writeInt32BE(2 ** 31 - 20, 8);
  const folder = folderWith({
    0: [batchAt(0), flipped, batchAt(2), batchAt(2)],
    10: [batchAt(10), Buffer.alloc(100)],
    20: [batchAt(20), endless],
    30: [batchAt(30), batchAt(31).subarray(0, -1)],
  });
  const contents = () => readdirSync(folder).map((name) => [name, readFileSync(join(folder, name))]);
  const before = contents();
  const { code, of } = await dump(folder);
  expect(code).toBe(2);
  expect(of('damage').map(({ file, position, message }) => [file, position, message])).toEqual([
    [join(folder, nameOf(0)), size, expect.stringContaining('CRC')],
    [join(folder, nameOf(0)), 3 * size, expect.stringContaining('starts at offset 2')],
    [join(folder, nameOf(10)), size, expect.stringContaining('No batch')],
    [join(folder, nameOf(20)), size, expect.stringContaining('declares a size')],
    [join(folder, nameOf(30)), size, expect.stringContaining('ends within a batch')],
  ]);
  expect(of('summary')).toMatchObject([{ segmentCount: 4, batchCount: 7, recordCount: 6, damageCount: 5 }]);
  expect(contents()).toEqual(before);
});

test('a folder without segments is an error, not an empty log', async () => {
  const { code, stderr } = await runHighwater(['log', 'dump', tempDir()]);
  expect([code, stderr]).toEqual([1, expect.stringMatching(/holds no segment\nGive a segment's/)]);
});
