/** DescribeRecordTimes, version 0. It is Highwater's own, so that the metrics service needs no Read to measure lag. */
import {
  committedBatchFilter,
  findTimestamp,
  lastOffset,
  type Log,
  splitBatches,
} from '@highwater/log-engine';
import { DescribeRecordTimes, ErrorCode, type RequestOf, type ResponseOf } from '@highwater/protocol';
import { type Handler, handler } from '@highwater/transport';
import { errorCodeOf } from '../partition/log-errors.ts';
import type { Services } from '../requests/services.ts';

type Wanted = RequestOf<typeof DescribeRecordTimes>['places'][number];
type Time = ResponseOf<typeof DescribeRecordTimes>['times'][number];

const MAX_ANSWERS = 1_000;
/** No lookup starts after this long. One may read from disk and decompress a batch, so a count alone bounds little. */
const MAX_WORK_MS = 20;
/** A lookup reads this much at first, and twice as much each time that it finds only markers and aborted batches. */
const FIRST_READ_BYTES = 4 * 1024;
/** After a read of this size it says how far it has come, and the caller asks again from there. */
const LAST_READ_BYTES = 1024 * 1024;
const READ_LIMITS = { maxDecompressedBytes: 2 ** 30 };

export function describeRecordTimesHandler(services: Services): Handler {
  const { clock, authorizer } = services;
  return handler(
    DescribeRecordTimes,
    async ({ places }, { peer }) => {
      const access = authorizer.accessOf(peer);
      const deadlineMs = clock.monotonicMs() + MAX_WORK_MS;
      const times: Time[] = [];
      for (const wanted of places.slice(0, MAX_ANSWERS)) {
        const denial = access.refusal('DESCRIBE', 'TOPIC', wanted.topic);
        times.push(denial === undefined ? await timeAt(services, wanted) : noTime(denial.errorCode));
        if (clock.monotonicMs() >= deadlineMs) break;
      }
      return { times };
    },
    { onlyWithLogins: true },
  );
}

async function timeAt({ metadata, replicas }: Services, wanted: Wanted): Promise<Time> {
  const topic = metadata.cluster.topicsByName.get(wanted.topic);
  const leadership = replicas.leadershipOf(topic, wanted.partition, wanted.currentLeaderEpoch);
  if (typeof leadership === 'number') return noTime(leadership);
  const { log } = leadership;
  if (wanted.offset < log.logStartOffset || wanted.offset > log.highWatermark)
    return noTime(ErrorCode.OFFSET_OUT_OF_RANGE);
  try {
    const time = await findCommitted(log, wanted.offset);
    return leadership.hasEnded ? noTime(ErrorCode.NOT_LEADER_OR_FOLLOWER) : time;
  } catch (error) {
    return noTime(errorCodeOf(error));
  }
}

async function findCommitted(log: Log, fromOffset: number): Promise<Time> {
  const maxOffset = log.lastStableOffset;
  let offset = fromOffset;
  for (let maxBytes = FIRST_READ_BYTES; offset < maxOffset && maxBytes <= LAST_READ_BYTES; maxBytes *= 2) {
    const slice = await log.read({ offset, maxOffset, maxBytes, minOneBatch: true, listsAborted: true });
    if (slice === undefined) return noTime(ErrorCode.OFFSET_NOT_AVAILABLE);
    const isCommitted = committedBatchFilter(slice.abortedTransactions);
    const bytes = Buffer.allocUnsafe(slice.sizeBytes);
    await slice.readInto(bytes, 0).finally(() => slice.release());
    for (const batch of splitBatches(bytes)) {
      const record = isCommitted(batch)
        ? await findTimestamp(batch, -Infinity, offset, READ_LIMITS)
        : undefined;
      if (record !== undefined)
        return { ...noTime(ErrorCode.NONE), hasRecord: true, timestamp: record.timestampMs };
      offset = lastOffset(batch) + 1;
    }
  }
  return { ...noTime(ErrorCode.NONE), nextOffset: offset > fromOffset ? offset : -1 };
}

function noTime(errorCode: number): Time {
  return { errorCode, hasRecord: false, timestamp: -1, nextOffset: -1 };
}
