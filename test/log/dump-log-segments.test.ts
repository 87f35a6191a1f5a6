import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { buildBatch, LogStore, systemDisk } from '@highwater/log-engine';
import { systemClock } from '@highwater/runtime/core';
import { expect, test } from 'vitest';
import { describeWith, runHighwater, runKafkaTool, tempDir } from '../support/index.ts';

const config = {
  segmentBytes: 8000,
  segmentMs: Infinity,
  indexIntervalBytes: 300,
  retentionMs: Infinity,
  retentionBytes: Infinity,
  flushMessages: Infinity,
  flushMs: Infinity,
};

/** Offsets 0 to 299 in batches of three, with timestamps out of order, written around a truncation. */
async function writeLog(folder: string) {
  const limits = { maxOpenFiles: 10, maxUnflushedBytes: 2 ** 20 };
  const store = new LogStore({ disk: systemDisk, clock: systemClock, ...limits, onLogFailure: () => {} });
  const log = await store.open(folder, config);
  const appendUpTo = (endOffset: number, leaderEpoch: number) => {
    while (log.logEndOffset < endOffset) {
      const records = [0, 1, 2].map((delta) => {
        const offset = log.logEndOffset + delta;
        return { timestampMs: 1.7e12 + offset + ((offset * 37) % 50), value: Buffer.from(`value-${offset}`) };
      });
      log.appendAsLeader(buildBatch(records), leaderEpoch);
    }
  };
  appendUpTo(270, 1);
  await log.truncateTo(120);
  appendUpTo(300, 2);
  await store.close();
}

describeWith(['kafka'], "Kafka's DumpLogSegments", () => {
  test('reads our segments, and agrees with both indexes and with `highwater log dump`', async () => {
    const folder = join(tempDir(), 'orders-0');
    await writeLog(folder);
    const files = readdirSync(folder)
      .filter((name) => /\.(log|index|timeindex)$/.test(name))
      .map((name) => join(folder, name));
    const entryCount = (suffix: string, entryBytes: number) =>
      files
        .filter((file) => file.endsWith(suffix))
        .reduce((sum, file) => sum + statSync(file).size / entryBytes, 0);
    const expectedEntries = [entryCount('.index', 8), entryCount('.timeindex', 12)];

    const args = ['--print-data-log', '--files', files.join(',')];
    const { stdout, stderr } = await runKafkaTool('org.apache.kafka.tools.DumpLogSegments', args);

    expect(files).toHaveLength(6);
    // The tool expects every file to start at offset 0.
    expect(stderr.replace(/Non-consecutive offsets in \S+\.log\n +-1 is followed by \d+\n/g, '')).toBe('');
    expect(stdout).not.toMatch(/mismatch|invalid|isvalid: false|out of order|non-consecutive/i);
    const records = [...stdout.matchAll(/^\| offset: (\d+) .* payload: (.*)$/gm)].map((match) =>
      match.slice(1),
    );
    expect(records).toEqual(Array.from({ length: 300 }, (_, offset) => [`${offset}`, `value-${offset}`]));
    const entries = [/^offset: \d+ position: \d+$/gm, /^timestamp: \d+ offset: \d+$/gm];
    expect(entries.map((entry) => stdout.match(entry)?.length)).toEqual(expectedEntries);
    expect(Math.min(...expectedEntries)).toBeGreaterThan(10);

    const ours = (await runHighwater(['log', 'dump', folder, '--json'], { check: true })).stdout
      .trimEnd()
      .split('\n')
      .map((line) => JSON.parse(line));
    const fields =
      /^baseOffset: (\d+) lastOffset: (\d+) count: (\d+) .* partitionLeaderEpoch: (\d+) .* position: (\d+) CreateTime: (\d+) size: (\d+) /gm;
    expect(
      ours
        .filter(({ type }) => type === 'batch')
        .map((batch) => [
          batch.baseOffset,
          batch.lastOffset,
          batch.recordCount,
          batch.leaderEpoch,
          batch.position,
          batch.maxTimestamp,
          batch.sizeBytes,
        ]),
    ).toEqual([...stdout.matchAll(fields)].map((match) => match.slice(1).map(Number)));
  });
});
