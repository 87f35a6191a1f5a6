import { statSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { ownPeakMemoryMiB } from '../../bench/proc.ts';
import { eventually, tempDir, uniqueName } from '../support/index.ts';
import { numbered, useRecordsRig } from './records-support.ts';

const rig = useRecordsRig();
const { shell, newTopic, store } = rig;

async function start(script: string) {
  const daemon = await rig.start(script);
  onTestFinished(async () => void (await daemon.kill()));
  return daemon;
}

async function committed(group: string) {
  return (await rig.admin().listGroupOffsets(group)).reduce((sum, { offset }) => sum + offset, 0);
}

test('a pipe gets the stored bytes, and a terminal text that it will not act on', async () => {
  const topic = await newTopic();
  const input = Buffer.concat([Buffer.from('k:\x1b[2Jé\t\u202e\n'), Buffer.from('\x9b:\xff\n', 'latin1')]);
  await store(topic, input, '-K:');
  const command = `hw consume ${topic} --key-separator :`;
  expect(await shell(command)).toMatchObject({ code: 0, bytes: input, stderr: '' });
  if (process.platform !== 'linux') return;
  expect((await shell(`script -qec '${command}' /dev/null`)).stdout).toBe(
    'k:\\u001b[2Jé\t\\u202e\r\n\\x9b:\\xff\r\n',
  );
});

test('--json is the form of the HTTP API, from an offset or a time', async () => {
  const topic = await newTopic();
  const url = `${rig.server().httpUrl}/v1/topics/${topic}/records`;
  const posted = [0, { a: 1 }, 'two', 3].map((value, at) => ({ value, timestamp: `2026-01-0${at + 1}` }));
  await fetch(url, {
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    body: JSON.stringify(posted),
  });
  const { records } = (await (await fetch(url)).json()) as { records: unknown[] };
  const { stdout } = await shell(`hw consume ${topic} --partition 0 --offset 1 --json`);
  expect(stdout).toBe(
    records
      .slice(1)
      .map((record) => `${JSON.stringify(record)}\n`)
      .join(''),
  );
  expect((await shell(`hw consume ${topic} --from 2026-01-02T12:00Z --max-records 1`)).stdout).toBe('two\n');
});

test('--key-separator clashes with --json, and not with a variable that turns it off', async () => {
  const topic = await newTopic();
  await store(topic, 'k:v\n', '-K:');
  const line = `hw consume ${topic} --key-separator =`;
  expect(await shell(`HIGHWATER_JSON=false ${line}`)).toMatchObject({ code: 0, stdout: 'k=v\n' });
  expect(await shell(`${line} --json`)).toMatchObject({ code: 1, stdout: '' });
});

test('a missing topic is an error, and is not created', async () => {
  expect(await shell('hw consume missing --group g')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('"missing" does not exist'),
  });
  expect(await rig.admin().listTopics()).not.toContain('missing');
});

test('consume --follow | head ends quietly, though no more records come', async () => {
  const topic = await newTopic();
  await store(topic, 'only\n');
  expect(await shell(`hw consume ${topic} --follow | head -1`)).toMatchObject({
    code: 0,
    stdout: 'only\n',
    stderr: '',
  });
});

test('a group commits nothing that a closed pipe did not take', async () => {
  const [topic, group] = [await newTopic(), uniqueName('group')];
  await store(topic, numbered(5000, 999));
  const result = await shell(`hw consume ${topic} --group ${group} | head -1`);
  expect(result).toMatchObject({ code: 0, stdout: numbered(1, 999), stderr: '' });
  // A pipe holds 64 KiB, and head reads 8 KiB at most.
  expect(await committed(group)).toBeLessThanOrEqual(74);
  expect((await rig.admin().describeGroup(group)).members).toEqual([]);
});

test('a group commits nothing that a file had no room for', async () => {
  const [topic, group, file] = [await newTopic(), uniqueName('group'), join(tempDir(), 'output')];
  await store(topic, numbered(1000, 999));
  const result = await shell(`ulimit -f 100; hw consume ${topic} --group ${group} > ${file}`);
  expect(result).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('Cannot write to standard output'),
  });
  expect((await committed(group)) * 1000).toBeLessThanOrEqual(statSync(file).size);
});

test('a group goes on exactly where it stopped, and ends at the end that it started with', async () => {
  const [topic, group] = [await newTopic(2), uniqueName('group')];
  await store(topic, numbered(1000, 999), '-p0');
  const command = `hw consume ${topic} --group ${group}`;
  expect((await shell(`${command} --max-records 3`)).stdout).toBe(numbered(3, 999));
  const produceMore = `echo late | kcat -b "$HIGHWATER_BOOTSTRAP" -P -t ${topic} -p1`;
  const second = await shell(`${command} | (read -r line; ${produceMore}; echo "$line"; cat)`);
  expect(second.stdout).toBe(numbered(1000, 999).slice(3000));
  expect((await shell(command)).stdout).toBe('late\n');
  expect(await committed(group)).toBe(1001);
});

test('a member that shares its group ends when its own share is read', async () => {
  const [topic, group] = [await newTopic(), uniqueName('group')];
  await store(topic, 'one\n');
  const follower = await start(`exec hw consume ${topic} --group ${group} --follow`);
  await follower.waitForOutput(/one\n/);
  expect(await shell(`hw consume ${topic} --group ${group}`)).toMatchObject({
    code: 0,
    stdout: '',
    stderr: '',
  });
  expect((await follower.stop()).code).toBe(0);
  expect((await rig.admin().describeGroup(group)).members).toEqual([]);
});

test('--follow takes in new partitions, and fails when the topic is deleted', async () => {
  const topic = await newTopic();
  await store(topic, 'old\n');
  const follower = await start(`exec hw consume ${topic} --follow`);
  await follower.waitForOutput(/old\n/);
  await rig.admin().createPartitions(topic, 2);
  await store(topic, 'new\n', '-p1');
  await follower.waitForOutput(/^old\nnew\n$/);
  await rig.admin().deleteTopic(topic);
  expect((await follower.exited).code).toBe(1);
  expect(follower.output()).toContain('does not exist');
});

test.runIf(process.platform === 'linux')(
  'more bytes than their memory pass through both commands',
  async () => {
    const topic = await newTopic();
    const sizeBytes = 256 * 1024 * 1024;
    const lineBytes = 8192;
    const input = `<(yes ${'x'.repeat(lineBytes - 1)} | head -c ${sizeBytes}; cat)`;
    const producer = await start(`exec hw produce ${topic} ${input}`);
    await eventually(
      async () => {
        expect((await rig.admin().listOffsets(topic, 'latest'))[0]?.offset).toBe(sizeBytes / lineBytes);
      },
      { timeoutMs: 50_000 },
    );
    expect(ownPeakMemoryMiB(producer.pid)).toBeLessThan(200);
    const consumer = await start(`exec hw consume ${topic} --follow > >(head -c ${sizeBytes} | wc -c; cat)`);
    await consumer.waitForOutput(new RegExp(`${sizeBytes}`));
    expect(ownPeakMemoryMiB(consumer.pid)).toBeLessThan(200);
  },
);
