/** The folder that `highwater dev` of the first release stored, as it is and as a later release might leave it. */
import { appendFileSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Admin } from '@highwater/client';
import { buildBatch, splitBatches, lastOffset } from '@highwater/log-engine';
import { expect, onTestFinished, test } from 'vitest';
import { POSTED } from '../fixtures/format-1/contents.ts';
import { eventually, runHighwater } from '../support/index.ts';
import { Http } from './callers.ts';
import { complaintsIn, copyOf, digestsIn, issued, startDevTenYearsOn } from './fixture.ts';

const NOTES = '/v1/topics/notes/records';

test('ten years on, it has its records, its group and its cursor, and takes more', async () => {
  const server = await startDevTenYearsOn(copyOf('dev'));
  onTestFinished(() => server.kill());
  const http = new Http(server.httpUrl);
  const more = { key: 'e', value: 'ten years later' };
  expect(await http.call(NOTES, more)).toEqual({ records: [{ partition: 0, offset: 4 }] });
  expect(complaintsIn(server.output())).toEqual([]);

  await server.restart();
  const records = [...POSTED, more].map((record, offset) => ({ ...record, offset }));
  expect(await http.readAll('notes')).toMatchObject(records);
  expect(await http.readAll('notes', issued.devCursor)).toMatchObject(records.slice(2));
  const poll = { topics: ['notes'], limit: 1, waitMs: 10_000 };
  expect(await http.call('/v1/groups/readers/poll', poll)).toMatchObject({ records: [records[3]] });
  expect(complaintsIn(server.output())).toEqual([]);
});

function partitionFolder(dataDir: string, topic: string): string {
  const root = join(dataDir, 'broker-1', 'partitions');
  return join(
    root,
    readdirSync(root).find((name) => name.startsWith(`${topic}-0.`))!,
  );
}

function raiseVersion(path: string): string {
  writeFileSync(path, readFileSync(path, 'utf8').replace(/^(highwater-\w+) 1 /, '$1 99 '));
  return path;
}

function appendRecord(folder: string, record: { key?: Buffer; value: Buffer }): string {
  const segment = join(folder, '00000000000000000000.log');
  const baseOffset = lastOffset([...splitBatches(readFileSync(segment))].at(-1)!) + 1;
  appendFileSync(segment, buildBatch([record], { baseOffset, leaderEpoch: 0 }));
  return segment;
}

const metadataOf = (dataDir: string, node: string) => join(dataDir, node, 'metadata');
const LATER_ITEM = { value: Buffer.of(99) };

/** Each makes a change, and returns the file. test/cli/start-up.test.ts does the same for highwater.meta. */
const LATER_FORMATS: Record<string, (dataDir: string) => string> = {
  "a partition's checkpoint": (dataDir) =>
    raiseVersion(join(partitionFolder(dataDir, 'notes'), 'checkpoint')),
  "the metadata's checkpoint": (dataDir) => raiseVersion(join(metadataOf(dataDir, 'broker-1'), 'checkpoint')),
  "an item of the broker's metadata": (dataDir) => appendRecord(metadataOf(dataDir, 'broker-1'), LATER_ITEM),
  "an item of the controller's metadata": (dataDir) =>
    appendRecord(metadataOf(dataDir, 'controller-1'), LATER_ITEM),
};

test.each(Object.keys(LATER_FORMATS))(
  'a later format of %s is refused in one line, and kept',
  async (name) => {
    const dataDir = copyOf('dev');
    const changed = LATER_FORMATS[name](dataDir);
    const broker = join(dataDir, 'broker-1');
    const kept = () => ({
      file: readFileSync(changed),
      partitions: digestsIn(join(broker, 'partitions')),
      // Partitions are opened last, when the broker has already taken its clean stop off the record.
      meta: name.includes('metadata') && readFileSync(join(broker, 'highwater.meta'), 'utf8'),
    });
    const before = kept();
    const ports = ['--kafka-port', '0', '--http-port', '0', '--metrics-port', '0'];
    const { code, stderr } = await runHighwater(['dev', '--data-dir', dataDir, ...ports]);
    expect(stderr.trimEnd().split('\n').at(-1)).toMatch(
      /^highwater: .* (has format version|is of feature level) 99, and this release (reads|runs)/,
    );
    expect(code).toBe(1);
    expect(kept()).toEqual(before);
  },
);

test('a group record of a later version keeps its groups from loading, and the topics are served', async () => {
  const dataDir = copyOf('dev');
  const groupKey = Buffer.from('\0\x02\0\x01g', 'latin1');
  const record = { key: groupKey, value: Buffer.of(0, 99) };
  const segment = appendRecord(partitionFolder(dataDir, '__consumer_offsets'), record);
  const before = readFileSync(segment);
  const server = await startDevTenYearsOn(dataDir);
  onTestFinished(() => server.kill());
  await eventually(() =>
    expect(server.output()).toMatch(/group value has versions 4 to 4, not 99.*cannot load its partition/),
  );
  const admin = new Admin({ bootstrap: server.bootstrap });
  onTestFinished(() => admin.close());
  await expect(admin.listGroupOffsets('readers', { timeoutMs: 700 })).rejects.toThrow();
  expect(await new Http(server.httpUrl).readAll('notes')).toMatchObject(POSTED);
  expect(readFileSync(segment)).toEqual(before);
});
