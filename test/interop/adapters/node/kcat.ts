/** Turns each command into runs of kcat. */
import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import type { Message } from '../../protocol.ts';
import { bootstrap, emit, serve } from './serve.ts';

interface Envelope {
  partition: number;
  offset: number;
  ts: number;
  key: string | null;
  payload: string | null;
  /** Names and values in turn. */
  headers?: (string | null)[];
}

let producerArgs: string[] = [];
let consumer: ChildProcessWithoutNullStreams;

function start(args: string[]): ChildProcessWithoutNullStreams {
  const child = spawn('kcat', ['-b', bootstrap, ...args]);
  // A kcat that fails may not read its input. Its exit code tells.
  child.stdin.on('error', () => undefined);
  return child;
}

async function finish(args: string[], input = ''): Promise<string> {
  const child = start(args);
  child.stdin.end(input);
  const [stdout, stderr, [code]] = await Promise.all([
    text(child.stdout),
    text(child.stderr),
    once(child, 'close'),
  ]);
  if (code !== 0) throw new Error(`kcat exited with ${String(code)}: ${stderr.slice(-2000)}`);
  return stdout + stderr;
}

/** Headers and nulls are flags, which hold for a whole run. */
function flagsFor({ key, value, headers = [] }: Message): string[] {
  return [
    ...(key === null ? [] : ['-K', '\t']),
    ...(value === null ? ['-Z'] : []),
    ...headers.flatMap((header) => [
      '-H',
      header.value === null ? header.key : `${header.key}=${header.value}`,
    ]),
  ];
}

function reportRecord(line: string): void {
  const { partition, offset, ts, key, payload, headers: flat = [] } = JSON.parse(line) as Envelope;
  const headers = flat.flatMap((name, at) =>
    at % 2 === 0 ? [{ key: name ?? '', value: flat[at + 1] ?? null }] : [],
  );
  emit({ event: 'record', partition, offset, timestamp: ts, key, value: payload, headers });
}

function reportRebalance(line: string): void {
  console.error(line);
  const [, event, list = ''] = /rebalanced .*\): (assigned|revoked): (.*)/.exec(line) ?? [];
  if (event !== 'assigned' && event !== 'revoked') return;
  emit({ event, partitions: [...list.matchAll(/\[(\d+)\]/g)].map((match) => Number(match[1])) });
}

await serve({
  openProducer({ codec, idempotent }) {
    producerArgs = [
      ...(codec ? ['-z', codec] : []),
      ...(idempotent ? ['-X', 'enable.idempotence=true'] : []),
    ];
  },

  async send({ topic, partition = -1, records }) {
    const runs: { flags: string[]; input: string }[] = [];
    for (const record of records) {
      const flags = flagsFor(record);
      const line = `${record.key === null ? '' : `${record.key}\t`}${record.value ?? ''}\n`;
      const last = runs.at(-1);
      if (last?.flags.join() === flags.join()) last.input += line;
      else runs.push({ flags, input: line });
    }
    const args = ['-P', '-E', '-vv', '-t', topic, '-p', String(partition), ...producerArgs];
    let reports = '';
    for (const { flags, input } of runs) reports += await finish([...args, ...flags], input);
    const offsets = [...reports.matchAll(/delivered to partition \d+ \(offset (-?\d+)\)/g)];
    if (offsets.length !== records.length) throw new Error(`Not all were delivered: ${reports.slice(-2000)}`);
    return Math.max(...offsets.map((match) => Number(match[1])));
  },

  join({ topic, group, commitIntervalMs }) {
    const settings = ['auto.offset.reset=earliest', 'check.crcs=true'];
    if (commitIntervalMs) settings.push(`auto.commit.interval.ms=${commitIntervalMs}`);
    consumer = start([
      '-E',
      '-u',
      '-J',
      ...settings.flatMap((setting) => ['-X', setting]),
      '-G',
      group,
      topic,
    ]);
    createInterface({ input: consumer.stdout }).on('line', reportRecord);
    createInterface({ input: consumer.stderr }).on('line', reportRebalance);
  },

  async leave() {
    if (!consumer.kill('SIGTERM')) throw new Error('kcat had already ended');
    await once(consumer, 'close');
  },

  async offsetForTime({ topic, partition, timestamp }) {
    const answer = await finish(['-Q', '-t', `${topic}:${partition}:${timestamp}`]);
    return Number(/offset (-?\d+)/.exec(answer)?.[1]);
  },
});
