import { KafkaError, type ProducerRecord, type SendOutcome } from '@highwater/client';
import { findBreach, type TopicRules } from '@highwater/record-formats';
import type { Brokers } from '../brokers/brokers.ts';
import { Problem } from '../problem.ts';
import { ErrorCode, V2Error } from './errors.ts';

/** An entry of the answer's `offsets`. */
export type RecordResult =
  | { partition: number; offset: number; error_code: null; error: null }
  | { partition: null; offset: null; error_code: number; error: string };

/** Later ones only say that they failed. An error is repeated for each record, so a long one multiplies the answer. */
const MAX_FULL_ERRORS = 1_000;

/**
 * Sends the records that the topic's rules allow, and says what became of each. Unlike on /v1, one record's
 * refusal does not stop the others. It is still kept out of the batches, which other requests share.
 */
export async function produceEach(
  brokers: Brokers,
  topic: string,
  records: readonly ProducerRecord[],
  timeoutMs: number,
): Promise<RecordResult[]> {
  const refusals = await findRefusals(brokers, topic, records);
  const allowed = records.filter((_, index) => refusals[index] === undefined);
  const outcomes = await brokers.producer('all').sendAll(topic, allowed, { timeoutMs });
  if (outcomes.some(({ status }) => status !== 'stored')) brokers.rules.forget(topic);
  let sent = 0;
  let errors = 0;
  return refusals.map((refusal) => {
    const result = refusal ?? resultOf(outcomes[sent++]);
    return result.error === null || ++errors <= MAX_FULL_ERRORS ? result : { ...result, error: 'Failed.' };
  });
}

/** A record's failure leaves the status at 200, unless the caller lacks a login or a permission. */
export function statusOf(results: readonly RecordResult[]): number {
  const has = (errorCode: number): boolean => results.some((result) => result.error_code === errorCode);
  if (has(ErrorCode.notAuthenticated)) return 401;
  return has(ErrorCode.notAuthorized) ? 403 : 200;
}

async function findRefusals(
  { clock, rules }: Brokers,
  topic: string,
  records: readonly ProducerRecord[],
): Promise<(RecordResult | undefined)[]> {
  const judge = (given: TopicRules): (RecordResult | undefined)[] => {
    const nowMs = clock.nowMs();
    return records.map((record) => refusalOf(record, given, nowMs));
  };
  const cached = rules.cached(topic);
  const refusals = cached && judge(cached);
  // Cached rules may accept a record, but only fresh ones may refuse it.
  if (refusals?.every((refusal) => refusal === undefined)) return refusals;
  try {
    return judge(await rules.load(topic));
  } catch (error) {
    return new Array<RecordResult>(records.length).fill(lookupFailure(error));
  }
}

function refusalOf(record: ProducerRecord, rules: TopicRules, nowMs: number): RecordResult | undefined {
  const breach = findBreach(record, rules, nowMs);
  if (breach === undefined) return undefined;
  const [code, reason] = breach;
  // Java's producer takes a missing partition, like a missing topic, for one that is yet to appear.
  const errorCode = code === 'unknown_partition' ? ErrorCode.kafkaRetriable : ErrorCode.kafkaError;
  return failure(errorCode, `The record was refused: ${reason}.`);
}

function lookupFailure(error: unknown): RecordResult {
  if (error instanceof Problem && error.code === 'topic_not_found') {
    return failure(ErrorCode.kafkaRetriable, error.message);
  }
  if (!(error instanceof KafkaError)) throw error;
  if (error.code === 'INVALID_TOPIC_EXCEPTION') throw new V2Error(ErrorCode.kafkaRefused, error.message);
  return failure(errorCodeOf(error), error.message);
}

function resultOf(outcome: SendOutcome | undefined): RecordResult {
  if (outcome === undefined || outcome.status === 'sent') throw new Error('A record has no acknowledgement');
  if (outcome.status === 'stored') {
    return { partition: outcome.partition, offset: outcome.offset, error_code: null, error: null };
  }
  const doubt = outcome.status === 'unknown' ? 'The record may be stored all the same. ' : '';
  return failure(errorCodeOf(outcome.error), doubt + outcome.error.message);
}

/** Codes that the client does not retry by itself, but that a later request may not meet. */
const TRANSIENT = [
  'UNKNOWN_TOPIC_OR_PARTITION',
  'INVALID_REPLICATION_FACTOR',
  'BUFFER_FULL',
  'CLIENT_CLOSED',
  'TLS_FAILED',
];

function errorCodeOf({ code, retriable }: KafkaError): number {
  if (code === 'LOGIN_REQUIRED' || code === 'SASL_AUTHENTICATION_FAILED') return ErrorCode.notAuthenticated;
  if (code.endsWith('_AUTHORIZATION_FAILED')) return ErrorCode.notAuthorized;
  return retriable || TRANSIENT.includes(code) ? ErrorCode.kafkaRetriable : ErrorCode.kafkaError;
}

function failure(errorCode: number, error: string): RecordResult {
  return { partition: null, offset: null, error_code: errorCode, error };
}
