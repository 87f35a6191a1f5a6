/** Appends, seeks, memory and restarts, with one partition that is ten times as long on the large server. */
import { randomInt } from 'node:crypto';
import { readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { eventually } from '../../test/support/helpers.ts';
import { peakMemoryMiB } from '../proc.ts';
import {
  atLeast,
  atMost,
  type Figure,
  GROWTH_FACTOR,
  inTurn,
  Samples,
  type Server,
  timeMs,
  withPairs,
} from './pair.ts';
import { checkedRecords, recordsIn, stockShape, timestampAt } from './records.ts';
import { deviceReadMiB, evict, privateMiB, syncFileSystem, threadCpuMs } from './system.ts';
import { appendOnceLed, appendWhile, connect, fetchBatches, listOffset, type Place, range } from './wire.ts';

const TOPIC = 'log';
const PIPELINE_DEPTH = 64;
/** The share of the small log that the timed appends write, in all runs together. */
const TIMED_SHARE = 0.5;
const SEEKS_PER_RUN = 400;
/** Seeks are so short that the servers take turns many times within a run. */
const SEEKS_PER_TURN = 20;
const WARM_UP_SEEKS = 1500;

const near = atMost(1.2);
const underASecond = { text: 'under 1,000 ms', isMet: (_: number, largeMs: number) => largeMs < 1000 };
const figures = {
  appendRate: { label: 'Append, MiB/s', decimals: 0, target: atLeast(0.8) },
  appendCpu: { label: 'Broker CPU to append, s/GiB', decimals: 2 },
  offsetCold: { label: 'Seek by offset, from disk, µs', decimals: 0, target: near },
  offsetCached: { label: 'Seek by offset, cached, µs', decimals: 0, target: near },
  timeCold: { label: 'Seek by time, from disk, µs', decimals: 0, target: near },
  timeCached: { label: 'Seek by time, cached, µs', decimals: 0, target: near },
  coldRead: { label: 'Read from disk for a seek, KiB', decimals: 0 },
  memory: { label: 'Private memory after the seeks, MiB', decimals: 0, target: near },
  peakMemory: { label: 'Peak memory, filling included, MiB', decimals: 0, target: near },
  stop: { label: 'Stop, ms', decimals: 0 },
  restart: { label: 'Spawn to first acknowledgement, ms', decimals: 0, target: underASecond },
  firstSeeks: { label: 'First seeks by time, nothing cached, µs', decimals: 0, target: near },
  restartMemory: { label: 'Private memory after those seeks, MiB', decimals: 0, target: near },
} satisfies Record<string, Figure>;

interface Side extends Server {
  place: Place;
  endOffset: number;
}

/** Finds `offset`, checks what it found, and returns how long the broker took to answer. */
type Seek = (place: Place, offset: number) => Promise<number>;

const seekByOffset: Seek = async (place, offset) => {
  const startMs = performance.now();
  const batch = await fetchBatches(place, offset, 1);
  const elapsedMs = performance.now() - startMs;
  const records = await checkedRecords(place.shape, place.partition, batch);
  if (!records.some((record) => record.offset === offset))
    throw new Error(`A fetch from offset ${offset} did not return it`);
  return elapsedMs;
};

const seekByTime: Seek = async (place, offset) => {
  const startMs = performance.now();
  const found = await listOffset(place, timestampAt(offset));
  const elapsedMs = performance.now() - startMs;
  if (found !== offset) throw new Error(`A search for the time of offset ${offset} found ${found}`);
  return elapsedMs;
};

async function placeOn({ broker }: Server): Promise<Place> {
  const connection = await eventually(() => connect(broker.address), { intervalMs: 5 });
  return { connection, topic: TOPIC, partition: 0, shape: stockShape };
}

async function appendOne(side: Side): Promise<void> {
  await appendOnceLed(side.place, side.endOffset);
  side.endOffset += stockShape.recordsPerBatch;
}

async function appendUpTo(side: Side, endOffset: number): Promise<void> {
  side.endOffset = await appendWhile(side.place, side.endOffset, PIPELINE_DEPTH, (next) => next < endOffset);
}

/** V8's heap grows with the work done, so the small server writes as much as the large, and deletes the excess. */
async function evenOutWork(side: Side, sizeMiB: number): Promise<void> {
  for (const piece of range(GROWTH_FACTOR - side.factor)) {
    const topic = `scratch-${piece}`;
    await side.admin.createTopic({ name: topic, partitions: 1, replicationFactor: 1 });
    const scratch = { ...side, place: { ...side.place, topic }, endOffset: 0 };
    await appendOne(scratch);
    await appendUpTo(scratch, recordsIn(stockShape, sizeMiB));
    await side.admin.deleteTopic(topic);
  }
}

/** The timed runs are the last stretch of each log, so that the logs end at their stated sizes. */
async function fill(sides: readonly Side[], sizeMiB: number, runs: number, samples: Samples): Promise<void> {
  const runMiB = (TIMED_SHARE * sizeMiB) / runs;
  const runRecords = recordsIn(stockShape, runMiB);
  for (const side of sides) await evenOutWork(side, sizeMiB);
  for (const side of sides.toReversed()) {
    await appendOne(side);
    await appendUpTo(side, recordsIn(stockShape, side.factor * sizeMiB) - runs * runRecords);
  }
  for (const run of range(runs)) {
    for (const side of inTurn(sides, run)) {
      await syncFileSystem(side.broker.dataDir);
      const startCpuMs = threadCpuMs([side.broker.pid]);
      const elapsedMs = await timeMs(() => appendUpTo(side, side.endOffset + runRecords));
      const cpuMs = threadCpuMs([side.broker.pid]) - startCpuMs;
      samples.add(figures.appendRate, side.size, (1000 * runMiB) / elapsedMs);
      samples.add(figures.appendCpu, side.size, cpuMs / 1000 / (runMiB / 1024));
    }
  }
}

interface Trip {
  readonly side: Side;
  readonly offsets: readonly number[];
}

function randomTrips(sides: readonly Side[], seekCount: number): Trip[] {
  return sides.map((side) => ({ side, offsets: range(seekCount).map(() => randomInt(side.endOffset)) }));
}

/** The mean time of a seek in µs, for each server. A median would hide the seeks that load an index. */
async function travel(trips: readonly Trip[], seek: Seek): Promise<Map<Side, number>> {
  const meansUs = new Map<Side, number>();
  for (const turn of range(Math.ceil((trips[0]?.offsets.length ?? 0) / SEEKS_PER_TURN))) {
    for (const { side, offsets } of inTurn(trips, turn)) {
      for (const offset of offsets.slice(turn * SEEKS_PER_TURN, (turn + 1) * SEEKS_PER_TURN)) {
        const shareUs = (1000 * (await seek(side.place, offset))) / offsets.length;
        meansUs.set(side, (meansUs.get(side) ?? 0) + shareUs);
      }
    }
  }
  return meansUs;
}

/** Indexes are an eight-hundredth of these logs, and one that is in use stays cached. */
async function cacheIndexesOnly(sides: readonly Side[]): Promise<void> {
  const folders = sides.map(({ broker }) => broker.dataDir);
  await evict(folders, '*.log');
  for (const folder of folders) {
    const names = await readdir(folder, { recursive: true });
    for (const name of names.filter((name) => name.endsWith('index'))) await readFile(join(folder, name));
  }
}

/** From disk: no segment of either log is cached. Cached: the same places once more. */
async function seekAround(sides: readonly Side[], runs: number, samples: Samples): Promise<void> {
  const kinds = [
    { seek: seekByOffset, passes: [figures.offsetCold, figures.offsetCached] },
    { seek: seekByTime, passes: [figures.timeCold, figures.timeCached] },
  ];
  for (const { seek } of kinds) await travel(randomTrips(sides, WARM_UP_SEEKS), seek);
  for (let run = 0; run < runs; run++) {
    const startsMiB = sides.map(({ broker }) => deviceReadMiB(broker.pid));
    for (const { seek, passes } of kinds) {
      await cacheIndexesOnly(sides);
      const trips = randomTrips(sides, SEEKS_PER_RUN);
      for (const figure of passes)
        for (const [{ size }, meanUs] of await travel(trips, seek)) samples.add(figure, size, meanUs);
    }
    for (const [index, { size, broker }] of sides.entries()) {
      const readKiB = 1024 * (deviceReadMiB(broker.pid) - (startsMiB[index] ?? NaN));
      if (readKiB === 0) throw new Error('Seeks read nothing from a device. Is TMPDIR on a disk?');
      samples.add(figures.coldRead, size, readKiB / (kinds.length * SEEKS_PER_RUN));
      samples.add(figures.memory, size, privateMiB(broker.pid));
    }
  }
  for (const { size, broker } of sides) samples.add(figures.peakMemory, size, peakMemoryMiB([broker.pid]));
}

/** The controller stays up. The broker's data folder is out of the page cache when it starts. */
async function restart(sides: readonly Side[], runs: number, samples: Samples): Promise<void> {
  for (const run of range(runs)) {
    for (const side of inTurn(sides, run)) {
      samples.add(figures.stop, side.size, await timeMs(() => side.broker.stop()));
      await evict([side.broker.dataDir]);
      const restartMs = await timeMs(async () => {
        await side.broker.spawn();
        side.place = await placeOn(side);
        await appendOne(side);
      });
      samples.add(figures.restart, side.size, restartMs);
    }
    for (const [side, meanUs] of await travel(randomTrips(sides, SEEKS_PER_RUN), seekByTime)) {
      await seekByOffset(side.place, side.endOffset - 1);
      samples.add(figures.firstSeeks, side.size, meanUs);
      samples.add(figures.restartMemory, side.size, privateMiB(side.broker.pid));
    }
  }
}

/** `sizeMiB` is that of the small log. */
export async function measureLog(sizeMiB: number, runs: number): Promise<Samples> {
  const samples = new Samples();
  await withPairs({}, 1, async (servers) => {
    const sides: Side[] = [];
    for (const server of servers) {
      await server.admin.createTopic({ name: TOPIC, partitions: 1, replicationFactor: 1 });
      sides.push({ ...server, place: await placeOn(server), endOffset: 0 });
    }
    await fill(sides, sizeMiB, runs, samples);
    await seekAround(sides, runs, samples);
    await restart(sides, runs, samples);
  });
  return samples;
}
