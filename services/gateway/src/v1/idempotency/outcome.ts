import type { KafkaError } from '@highwater/client';
import { Problem } from '../../problem.ts';
import type { Entry } from './entry.ts';
import type { PartitionBatches } from './layout.ts';

/** Kafka's client does not retry these, but a new request would find another topic, or another gateway. */
const TRANSIENT = new Set(['TOPIC_RECREATED', 'UNKNOWN_TOPIC_OR_PARTITION', 'CLIENT_CLOSED']);

export interface RecordMetadata {
  readonly partition: number;
  /** Undefined unless the record is known to be stored. */
  readonly offset: number | undefined;
}

/** In request order. */
export function metadataOf(shares: readonly PartitionBatches[], { offsets }: Entry): RecordMetadata[] {
  const recordCount = shares
    .flatMap(({ batches }) => batches)
    .reduce((sum, { indexes }) => sum + indexes.length, 0);
  const metadata = new Array<RecordMetadata>(recordCount);
  for (const [share, { partition, batches }] of shares.entries()) {
    for (const [batch, { indexes }] of batches.entries()) {
      const baseOffset = offsets[share]?.[batch];
      for (const [delta, index] of indexes.entries()) {
        metadata[index] = { partition, offset: baseOffset === undefined ? undefined : baseOffset + delta };
      }
    }
  }
  return metadata;
}

export function isTransient(error: KafkaError): boolean {
  return error.retriable || TRANSIENT.has(error.code);
}

export function mostSevereOf(errors: readonly KafkaError[]): KafkaError | undefined {
  return errors.find((error) => !isTransient(error)) ?? errors[0];
}

export function interrupted(reason: string, kafkaCode?: string): Problem {
  return new Problem(
    'produce_interrupted',
    `${reason.replace(/\.$/, '')}. Some records may be stored. Send the request again with the same Idempotency-Key.`,
    { kafkaCode },
  );
}

/** No record is said to have failed: a repeat may be storing it at this moment, or may have done so. */
export function incomplete(metadata: readonly RecordMetadata[], reason: string, code: string): Problem {
  const records = metadata.map(({ partition, offset }) =>
    offset === undefined ? { status: 'unknown', partition, code } : { status: 'stored', partition, offset },
  );
  const storedCount = records.filter(({ status }) => status === 'stored').length;
  return new Problem(
    'produce_incomplete',
    `Of ${records.length} records, ${storedCount} stored and ${records.length - storedCount} unknown. ` +
      `${reason.replace(/\.$/, '')}. Sending an unknown one again under another key may store it twice.`,
    { records },
  );
}
