import { DescribeRecordTimes, ErrorCode } from '@highwater/protocol';
import { KafkaError } from '../errors.ts';
import type { TimeQuestion } from './find-times.ts';
import type { Ask } from './types.ts';

/** As many as a broker answers at once. */
const PLACES_PER_REQUEST = 1_000;

/** Like `findTimes`, from a broker that tells times without the records. An offset that it refuses stays open. */
export async function askTimes(ask: Ask, questions: readonly TimeQuestion[]): Promise<void> {
  const open = questions.flatMap(({ topic, partition, leaderEpoch: currentLeaderEpoch, offsets, times }) =>
    offsets
      .filter((offset) => !times.has(offset))
      .map((offset) => ({ topic, partition, currentLeaderEpoch, offset, times })),
  );
  for (let start = 0; start < open.length;) {
    const places = open.slice(start, start + PLACES_PER_REQUEST);
    const response = await ask(DescribeRecordTimes, { places });
    if (response.times.length === 0) throw new KafkaError('BAD_RESPONSE', 'The broker gave no record times');
    for (const [index, { errorCode, hasRecord, timestamp }] of response.times.entries()) {
      const place = places[index];
      if (errorCode === ErrorCode.NONE) place?.times.set(place.offset, hasRecord ? timestamp : null);
    }
    start += response.times.length;
  }
}
