import { basename, join } from 'node:path';
import {
  type DataFolder,
  defaultMaxUnflushedBytes,
  type Disk,
  type DiskSpace,
  Journal,
  type Log,
  type LogFailedError,
  LogStore,
  openDataFolder,
} from '@highwater/log-engine';
import { type ClusterView, isCoordinatorTopic, MetadataCopy } from '@highwater/metadata';
import { randomUuid } from '@highwater/protocol';
import { type Logger, OperatorError, Resources } from '@highwater/runtime';
import type { Clock, Random } from '@highwater/runtime/core';
import type { BrokerConfig } from './config.ts';

/** Holds the broker epoch under which every log was synced and closed. It is absent while a broker runs. */
const CLEAN_SHUTDOWN = 'cleanShutdownEpoch';
const CLUSTER_ID = 'clusterId';
/** A topic's name and id, as `partitionFolder` joins them. An id holds no dot. */
const PARTITION_FOLDER = /^(.+)-\d+\.([^.]{22})$/;

export interface StorageOptions {
  readonly brokerId: number;
  readonly dataDir: string;
  readonly config: BrokerConfig;
  readonly clock: Clock;
  readonly random: Random;
  readonly disk: Disk;
  readonly logger: Logger;
  readonly onSynced: (durationMs: number) => void;
  readonly onLogFailure: (log: Log, error: LogFailedError) => void;
  readonly onFailure: (error: unknown) => void;
}

/** A broker's data folder, with what is in it. */
export interface Storage {
  readonly directoryId: string;
  readonly partitionsRoot: string;
  readonly logs: LogStore;
  readonly space: DiskSpace;
  readonly metadata: MetadataCopy;
  /** Small values that the folder keeps durably. */
  readonly values: Pick<DataFolder, 'get' | 'set'>;
  /** 0 if the previous process crashed, or there was none. */
  readonly cleanShutdownEpoch: number;
  /** For how long the disk has kept the partitions or the metadata waiting, with no write or sync ending. */
  readonly stalledForMs: number;
  /** Ties the folder to a cluster once that holds data. Throws if it is tied to another. */
  bindTo(cluster: ClusterView): void;
  /** Syncs and closes every log and, if that works and `brokerEpoch` is not 0, leaves the marker that says so. */
  close(brokerEpoch: number): Promise<void>;
}

export function openStorage(options: StorageOptions): Promise<Storage> {
  const { brokerId, dataDir, config, clock, random, disk, logger, onLogFailure, onFailure } = options;
  return Resources.acquire(async (resources) => {
    const identity = { role: 'broker', nodeId: brokerId, newDirectoryId: () => randomUuid(random) } as const;
    const folder = resources.add(await openDataFolder(disk, dataDir, identity));

    // The metadata has a store of its own, so that its syncs never queue behind those of the partitions.
    const limits = { maxOpenFiles: 8, maxUnflushedBytes: Infinity };
    const journals = resources.add(
      new LogStore({
        disk: folder.metadataDisk,
        clock,
        ...limits,
        onLogFailure: (_log, error) => onFailure(error),
      }),
    );
    const journal = await Journal.open(journals, join(dataDir, 'metadata'));
    if (journal.isDamaged) {
      logger.error({ dataDir }, "the broker's copy of the metadata is damaged, and will be fetched again");
      await journal.clear();
    }
    const metadata = await MetadataCopy.open(journal);
    // Only now, so that a folder whose metadata is refused still counts as cleanly stopped.
    const cleanShutdownEpoch = Number(folder.get(CLEAN_SHUTDOWN) ?? 0);
    if (cleanShutdownEpoch > 0) await folder.set(CLEAN_SHUTDOWN, undefined);

    const { maxOpenFiles, checkpointIntervalMs, producerIdExpirationMs } = config;
    const maxUnflushedBytes = config.maxUnflushedBytes || defaultMaxUnflushedBytes();
    const { space } = folder;
    watchSpace(space, options);
    const logs = new LogStore({
      disk: space.diskFor((path) => (isCoordinatorFolder(path) ? 'groups' : 'topics')),
      maxSegmentBytes: space.maxSegmentBytes,
      clock,
      maxOpenFiles,
      maxUnflushedBytes,
      checkpointIntervalMs,
      producerIdExpirationMs,
      onSynced: options.onSynced,
      onLogFailure,
    });
    return {
      directoryId: folder.directoryId,
      partitionsRoot: join(dataDir, 'partitions'),
      logs,
      space,
      metadata,
      values: folder,
      cleanShutdownEpoch,
      get stalledForMs() {
        return Math.max(logs.stalledForMs, journals.stalledForMs);
      },
      bindTo: (cluster) => bind(folder, cluster, onFailure),
      close(brokerEpoch) {
        resources.defer(async () => {
          await logs.close();
          if (brokerEpoch > 0) await folder.set(CLEAN_SHUTDOWN, String(brokerEpoch));
        });
        return resources.close();
      },
    };
  });
}

function watchSpace(space: DiskSpace, { dataDir, clock, logger }: StorageOptions): void {
  const report = (): void => {
    const { isFull, usableBytes, resumeBytes } = space;
    if (!isFull) return logger.info({ dataDir, usableBytes }, 'the disk has room again');
    logger.error(
      { dataDir, usableBytes, resumeBytes },
      'the disk is full, and takes no more records: delete a topic, lower retention or add room',
    );
  };
  if (space.isFull) report();
  space.watch(clock, report);
}

function bind(
  folder: DataFolder,
  { clusterId, isBlank }: ClusterView,
  onFailure: (error: unknown) => void,
): void {
  const boundId = folder.get(CLUSTER_ID);
  if (boundId !== undefined && boundId !== clusterId) {
    throw new OperatorError(
      `The data folder ${folder.path} belongs to cluster ${boundId}, not to cluster ${clusterId ?? 'none'}`,
    );
  }
  if (boundId === undefined && clusterId !== null && !isBlank)
    folder.set(CLUSTER_ID, clusterId).catch(onFailure);
}

function isCoordinatorFolder(path: string): boolean {
  const [, name = '', topicId = ''] = PARTITION_FOLDER.exec(basename(path)) ?? [];
  return isCoordinatorTopic({ name, topicId });
}
