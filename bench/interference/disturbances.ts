/** What the neighbour does to the cluster. Each disturbance throws unless it can show that it happened. */
import { setTimeout as sleep } from 'node:timers/promises';
import { eventually } from '../../test/support/helpers.ts';
import { recordsIn, type Shape, stockShape } from '../growth/records.ts';
import { deviceReadMiB, evict, MIB } from '../growth/system.ts';
import { BROKER_COUNT, type Rig, sum } from './rig.ts';
import { whileThrottled } from './throttle.ts';

const OLD_DATA_MIB = 2048;
/** Every broker holds and compacts all of it. */
const COMPACTED_MIB = 192;
const FLOOD_MS = 6000;
const SAMPLE_INTERVAL_MS = 200;
/** Past the stock session of 3 s, at whose end the controller takes the broker out of every ISR. */
const FREEZE_MS = 4500;

const keyedShape: Shape = { valueBytes: 100, recordsPerBatch: 128, recordsPerKey: 4 };
const bulkShape: Shape = { valueBytes: 16_366, recordsPerBatch: 32, recordsPerKey: 1 };

export interface Scale {
  /** 1 is the full size. */
  readonly share: number;
  /** Undefined leaves the disk as it is. */
  readonly diskMiBPerSecond: number | undefined;
}

/** Figures that show what happened, under the labels that the report gives them. */
export type Evidence = Record<string, number>;

export interface Disturbance {
  /** Runs while the bystander is measured. */
  disturb(): Promise<Evidence>;
  /** Runs afterwards. It checks the neighbour's records, and removes them. */
  finish(): Promise<void>;
}

/** Runs once. What it returns readies each run. */
export type Preparation = (rig: Rig, scale: Scale) => Promise<() => Promise<Disturbance>>;

/** Only leaders serve reads, so the old data has no followers. */
export const coldRead: Preparation = async (rig, { share }) => {
  const sizeMiB = OLD_DATA_MIB * share;
  const topic = await rig.createTopic(stockShape, { replicationFactor: 1 });
  const written = await topic.run({ kind: 'fill', endOffset: recordsIn(stockShape, sizeMiB / BROKER_COUNT) });
  const readSoFarMiB = (): number => sum(rig.cluster.brokers.map(({ pid }) => deviceReadMiB(pid)));
  return async () => {
    await evict(rig.dataDirs, `*/${topic.name}*`);
    return {
      async disturb() {
        const [startMs, startMiB] = [performance.now(), readSoFarMiB()];
        const read = await topic.run({ kind: 'read', offset: 0, step: 1 });
        const deviceMiB = readSoFarMiB() - startMiB;
        if (sum(read) !== sum(written))
          throw new Error(`${sum(read)} of ${sum(written)} old records were read`);
        if (deviceMiB < 0.9 * sizeMiB)
          throw new Error(
            `Only ${deviceMiB.toFixed(0)} of ${sizeMiB} MiB came from a device. Is TMPDIR on a disk?`,
          );
        return {
          'Read from the device, MiB': deviceMiB,
          'Read, MiB/s': (1000 * sizeMiB) / (performance.now() - startMs),
        };
      },
      finish: () => Promise.resolve(),
    };
  };
};

export const compaction: Preparation = (rig, { share }) =>
  Promise.resolve(async () => {
    const endOffset = recordsIn(keyedShape, (COMPACTED_MIB * share) / BROKER_COUNT);
    const topic = await rig.createTopic(keyedShape);
    await topic.run({ kind: 'fill', endOffset });
    const freedBytes = (): number[] =>
      rig.cluster.brokers
        .flatMap((broker) => broker.logs())
        .filter(({ msg, partition }) => msg === 'compacted a log' && String(partition).startsWith(topic.name))
        .filter(({ cleanedOffset }) => cleanedOffset === endOffset)
        .map((line) => Number(line.freedBytes));
    return {
      async disturb() {
        const changes = { 'cleanup.policy': 'compact', 'max.compaction.lag.ms': '1' };
        await rig.admin.alterConfigs({ topic: topic.name }, changes);
        const patience = { timeoutMs: 600_000, intervalMs: 100 };
        await eventually(() => freedBytes().length === BROKER_COUNT ** 2, patience);
        return {
          'Records compacted, all replicas, thousands': (endOffset * BROKER_COUNT ** 2) / 1000,
          'Freed, all replicas, MiB': sum(freedBytes()) / MIB,
        };
      },
      async finish() {
        const step = keyedShape.recordsPerKey;
        const ends = await topic.run({ kind: 'read', offset: step - 1, step });
        if (ends.some((end) => end !== endOffset)) throw new Error("Compaction moved a log's end");
        await topic.delete();
      },
    };
  });

/** The share of looks at which some broker was at its bound of unflushed bytes, and so made writers wait. */
async function heldShare(rig: Rig, durationMs: number): Promise<number> {
  const looks: boolean[] = [];
  for (const endMs = performance.now() + durationMs; performance.now() < endMs;) {
    await sleep(SAMPLE_INTERVAL_MS);
    const unflushed = await rig.metric('highwater_broker_unflushed_bytes');
    const bounds = await rig.metric('highwater_broker_unflushed_max_bytes');
    looks.push(unflushed.some((bytes, index) => bytes >= (bounds[index] ?? Infinity)));
  }
  return looks.filter(Boolean).length / looks.length;
}

export const diskLimit: Preparation = (rig, { share, diskMiBPerSecond }) =>
  Promise.resolve(async () => {
    const durationMs = Math.max(FLOOD_MS * share, 2000);
    const topic = await rig.createTopic(bulkShape);
    let written: number[] = [];
    const flood = async (): Promise<Evidence> => {
      const startMs = performance.now();
      const [ends, held] = await Promise.all([
        topic.run({ kind: 'flood', durationMs }),
        heldShare(rig, durationMs),
      ]);
      written = ends;
      if (held === 0)
        throw new Error('The disk kept up with the writers, so none was held. Try --disk-mib-per-second.');
      const writtenMiB = (sum(ends) * bulkShape.valueBytes) / MIB;
      return {
        'Written by each broker, MiB/s': (1000 * writtenMiB) / (performance.now() - startMs),
        'Time with a broker holding writers, %': 100 * held,
      };
    };
    return {
      disturb: () =>
        diskMiBPerSecond === undefined
          ? flood()
          : whileThrottled(rig.cluster.brokers, diskMiBPerSecond * MIB, flood),
      async finish() {
        const read = await topic.run({ kind: 'read', offset: 0, step: 1 });
        if (sum(read) !== sum(written))
          throw new Error(`${sum(written)} records were acknowledged and ${sum(read)} are stored`);
        await topic.delete();
      },
    };
  });

/** A broker that really is late, to show that the checks can fail. */
export const frozenBroker: Preparation = (rig) => {
  const broker = rig.cluster.broker(BROKER_COUNT);
  const disturbance = {
    async disturb(): Promise<Evidence> {
      broker.pause();
      await sleep(FREEZE_MS);
      broker.resume();
      return {};
    },
    async finish(): Promise<void> {
      await rig.whenInSync();
    },
  };
  return Promise.resolve(() => Promise.resolve(disturbance));
};
