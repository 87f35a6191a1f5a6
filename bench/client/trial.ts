/** One run of one contender: a new topic, the timed sends, and the check of what was stored. */
import { setTimeout } from 'node:timers/promises';
import { type Admin, Consumer } from '@highwater/client';
import { uniqueName } from '../../test/support/helpers.ts';
import { cpuSeconds } from '../proc.ts';
import type { Server } from '../servers.ts';
import { contenders } from './contenders.ts';
import type { Target } from './driver.ts';
import { RecordCheck } from './records.ts';
import type { WorkerProcess } from './worker-process.ts';

export const PARTITIONS = 12;
const POLL_WAIT_MS = 10_000;
const IDLE_CHECK_MS = 50;
const MAX_IDLE_CHECKS = 20;

export interface Stage {
  readonly server: Server;
  readonly admin: Admin;
  readonly brokers: number;
  readonly durationMs: number;
}

export interface Figures {
  readonly recordCount: number;
  readonly recordsPerSecond: number;
  readonly clientCpuSecondsPerMillion: number;
  readonly serverCpuSecondsPerMillion: number;
  readonly requestsPer100k: number | undefined;
  readonly bufferBytesPerRecord: number | undefined;
  readonly heapBytesPerRecord: number | undefined;
  readonly gcMsPerMillion: number | undefined;
}

/** So that no run pays for the deletion of the last one's topic. */
async function awaitIdle(server: Server): Promise<void> {
  for (let checks = 0; checks < MAX_IDLE_CHECKS; checks++) {
    const before = cpuSeconds(server.pids());
    await setTimeout(IDLE_CHECK_MS);
    if (cpuSeconds(server.pids()) === before) return;
  }
}

async function verify(admin: Admin, { bootstrap, topic }: Target, check: RecordCheck): Promise<void> {
  const ends = await admin.listOffsets(topic, 'latest');
  const consumer = new Consumer({ bootstrap });
  try {
    await consumer.assign([{ topic }]);
    for (let left = ends.reduce((sum, { offset }) => sum + offset, 0); left > 0;) {
      const records = await consumer.poll({ waitMs: POLL_WAIT_MS });
      if (records.length === 0) throw new Error(`${left} stored records cannot be read`);
      for (const { partition, value } of records) check.add(partition, value);
      left -= records.length;
    }
    check.end();
  } finally {
    await consumer.close();
  }
}

export async function runTrial(stage: Stage, worker: WorkerProcess): Promise<Figures> {
  const { server, admin, brokers, durationMs } = stage;
  const target = { bootstrap: server.bootstrap, topic: uniqueName(worker.name) };
  await admin.createTopic({ name: target.topic, partitions: PARTITIONS, replicationFactor: brokers });
  await awaitIdle(server);
  const serverCpuBefore = cpuSeconds(server.pids());
  const report = await worker.run({ ...target, durationMs });
  const serverCpuSeconds = cpuSeconds(server.pids()) - serverCpuBefore;
  const { sentCount, timedCount, requestCount, allocation } = report;
  await verify(admin, target, new RecordCheck(sentCount, contenders[worker.name].keepsOrder));
  await admin.deleteTopic(target.topic);
  return {
    recordCount: timedCount,
    recordsPerSecond: (timedCount / report.elapsedMs) * 1000,
    clientCpuSecondsPerMillion: (report.cpuMs / 1000 / timedCount) * 1e6,
    serverCpuSecondsPerMillion: (serverCpuSeconds / sentCount) * 1e6,
    requestsPer100k: requestCount && (requestCount / timedCount) * 1e5,
    bufferBytesPerRecord: allocation && allocation.bufferBytes / timedCount,
    heapBytesPerRecord: allocation && allocation.heapBytes / timedCount,
    gcMsPerMillion: allocation && (allocation.gcMs / timedCount) * 1e6,
  };
}
