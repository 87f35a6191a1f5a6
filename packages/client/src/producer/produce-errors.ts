import { ErrorCode } from '@highwater/protocol';
import type { BrokerResult } from '../errors.ts';

/** The fault of one record, or of their number, so a part of the batch may well be accepted. */
export const SPLITTABLE: ReadonlySet<number> = new Set([
  ErrorCode.MESSAGE_TOO_LARGE,
  ErrorCode.RECORD_LIST_TOO_LARGE,
  ErrorCode.INVALID_RECORD,
  ErrorCode.INVALID_TIMESTAMP,
]);

/** The broker does not expect this stamp next. */
export const OUT_OF_SEQUENCE: ReadonlySet<number> = new Set([
  ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER,
  ErrorCode.UNKNOWN_PRODUCER_ID,
  ErrorCode.INVALID_PRODUCER_EPOCH,
]);

/**
 * Errors that prove that the attempt appended nothing. Any other may follow an append: a leader that is
 * deposed while it waits for its followers answers NOT_LEADER_OR_FOLLOWER, for one.
 */
const REFUSED_BEFORE_APPEND: ReadonlySet<number> = new Set([
  ...SPLITTABLE,
  ...OUT_OF_SEQUENCE,
  ErrorCode.CLUSTER_AUTHORIZATION_FAILED,
  ErrorCode.CORRUPT_MESSAGE,
  ErrorCode.INVALID_REQUIRED_ACKS,
  ErrorCode.INVALID_TOPIC_EXCEPTION,
  ErrorCode.LEADER_NOT_AVAILABLE,
  ErrorCode.NOT_ENOUGH_REPLICAS,
  ErrorCode.TOPIC_AUTHORIZATION_FAILED,
  ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
  ErrorCode.UNSUPPORTED_COMPRESSION_TYPE,
  ErrorCode.UNSUPPORTED_FOR_MESSAGE_FORMAT,
]);

/** The part of a partition's Produce response that says why it was refused. Only Highwater sets the two flags. */
export interface ProduceRefusal extends BrokerResult {
  readonly isDiskFull?: boolean;
  readonly isShortOfRoom?: boolean;
}

/** KAFKA_STORAGE_ERROR alone proves nothing: it stands for a write that failed midway too. */
export function isRefusedBeforeAppend({ errorCode, isDiskFull = false }: ProduceRefusal): boolean {
  return isDiskFull || REFUSED_BEFORE_APPEND.has(errorCode);
}
