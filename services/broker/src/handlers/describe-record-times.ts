/** DescribeRecordTimes, version 0. It is Highwater's own, so that the metrics service needs no Read to measure lag. */
import { DescribeRecordTimes, ErrorCode, type RequestOf, type ResponseOf } from '@highwater/protocol';
import { type Handler, handler } from '@highwater/transport';
import { errorCodeOf } from '../partition/log-errors.ts';
import type { Services } from '../requests/services.ts';

type Wanted = RequestOf<typeof DescribeRecordTimes>['places'][number];
type Time = ResponseOf<typeof DescribeRecordTimes>['times'][number];

const MAX_ANSWERS = 1_000;
/** No lookup starts after this long. One may read from disk and decompress a batch, so a count alone bounds little. */
const MAX_WORK_MS = 20;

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
    const record = await log.offsetForTimestamp(-Infinity, wanted.offset);
    if (leadership.hasEnded) return noTime(ErrorCode.NOT_LEADER_OR_FOLLOWER);
    if (record === undefined || record.offset >= log.highWatermark) return noTime(ErrorCode.NONE);
    return { errorCode: ErrorCode.NONE, hasRecord: true, timestamp: record.timestampMs };
  } catch (error) {
    return noTime(errorCodeOf(error));
  }
}

function noTime(errorCode: number): Time {
  return { errorCode, hasRecord: false, timestamp: -1 };
}
