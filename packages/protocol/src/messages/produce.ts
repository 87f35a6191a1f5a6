import { defineApi } from '../schema/api.ts';
import { FIRST_PRIVATE_TAG } from '../schema/field.ts';
import {
  array,
  bool,
  errorCode,
  int16,
  int32,
  int64,
  records,
  string,
  throttleTimeMs,
  uuid,
} from '../schema/wire.ts';
import { currentLeader, nodeEndpoints } from './leader-hints.ts';

/**
 * Appends record batches. Versions 0 to 2 exist only to be refused: older librdkafka compresses nothing
 * unless version 0 is advertised. From version 12 on, a transactional batch adds its partition to the transaction
 * (KIP-890), and version 13 names topics by id.
 */
export const Produce = defineApi({
  key: 0,
  name: 'Produce',
  minVersion: 0,
  maxVersion: 13,
  maxDefaultVersion: 12,
  flexibleSince: 9,
  request: {
    transactionalId: string.since(3).nullable().default(null),
    acks: int16,
    timeoutMs: int32,
    topicData: array({
      name: string.until(12),
      topicId: uuid.since(13),
      partitionData: array({
        index: int32,
        records: records.nullable(),
      }),
    }),
    /** Highwater's own: asks for `isDiskFull` and `isShortOfRoom`, which other clients are thus never sent. */
    includeDiskState: bool.since(9).default(false).tagged(FIRST_PRIVATE_TAG),
  },
  response: {
    responses: array({
      name: string.until(12),
      topicId: uuid.since(13),
      partitionResponses: array({
        index: int32,
        errorCode,
        baseOffset: int64,
        logAppendTimeMs: int64.since(2).default(-1),
        logStartOffset: int64.since(5).default(-1),
        recordErrors: array({
          batchIndex: int32,
          batchIndexErrorMessage: string.nullable().default(null),
        }).since(8),
        errorMessage: string.since(8).nullable().default(null),
        currentLeader: currentLeader.since(10).tagged(0),
        /** Highwater's own: this KAFKA_STORAGE_ERROR is for a full disk, so nothing was appended. */
        isDiskFull: bool.since(9).default(false).tagged(FIRST_PRIVATE_TAG),
        /** Highwater's own, with `isDiskFull`: too few replicas have room for a change of leader to help. */
        isShortOfRoom: bool
          .since(9)
          .default(false)
          .tagged(FIRST_PRIVATE_TAG + 1),
      }),
    }),
    throttleTimeMs: throttleTimeMs.since(1),
    nodeEndpoints: nodeEndpoints.since(10).tagged(0),
  },
});
