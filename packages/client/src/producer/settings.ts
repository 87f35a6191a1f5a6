import { COMPRESSIONS } from '@highwater/log-engine/records';
import type { ClientOptions } from '../client-options.ts';
import { integer, oneOf, optionalFunction, show } from '../options.ts';
import type { Partitioner, ProducerOptions } from './types.ts';

/** A broker recognises a repeat of only this many of a producer's latest batches in a partition. */
export const DEDUPLICATED_BATCHES = 5;

const KIB = 1024;
const MIB = 1024 * KIB;
/** Enough for a batch header and a small record. */
const MIN_BATCH_BYTES = 128;
const MAX_TRANSACTIONAL_ID_BYTES = 2 ** 15 - 1;

export const PRODUCER_OPTION_NAMES = [
  'acks',
  'idempotent',
  'compression',
  'lingerMs',
  'batchBytes',
  'bufferBytes',
  'maxRequestBytes',
  'maxInFlight',
  'maxBlockMs',
  'deliveryTimeoutMs',
  'autoCreateTopics',
  'keySerializer',
  'valueSerializer',
  'partitioner',
  'transactionalId',
  'transactionTimeoutMs',
] as const satisfies readonly (keyof ProducerOptions)[];

type WithoutDefault =
  keyof ClientOptions | 'keySerializer' | 'valueSerializer' | 'partitioner' | 'transactionalId';

/** The producer's options, checked and with their defaults. */
export interface ProducerSettings extends Required<Omit<ProducerOptions, WithoutDefault>> {
  readonly partitioner: Partitioner | undefined;
  readonly transactionalId: string | undefined;
}

export function producerSettings<Key, Value>(options: ProducerOptions<Key, Value>): ProducerSettings {
  const acks = oneOf('acks', options.acks ?? 'all', [0, 1, 'all']);
  const idempotent = oneOf('idempotent', options.idempotent ?? acks === 'all', [true, false]);
  if (idempotent && acks !== 'all') throw new RangeError(`idempotent needs acks "all", not ${acks}`);
  const batchBytes = integer('batchBytes', options.batchBytes ?? 16 * KIB, MIN_BATCH_BYTES);
  const settings: ProducerSettings = {
    acks,
    idempotent,
    batchBytes,
    compression: oneOf('compression', options.compression ?? 'none', COMPRESSIONS),
    lingerMs: integer('lingerMs', options.lingerMs ?? 0, 0),
    bufferBytes: integer('bufferBytes', options.bufferBytes ?? 32 * MIB, batchBytes),
    maxRequestBytes: integer('maxRequestBytes', options.maxRequestBytes ?? 8 * MIB, batchBytes),
    maxInFlight: integer('maxInFlight', options.maxInFlight ?? DEDUPLICATED_BATCHES, 1, DEDUPLICATED_BATCHES),
    maxBlockMs: integer('maxBlockMs', options.maxBlockMs ?? 60_000, 1),
    deliveryTimeoutMs: integer('deliveryTimeoutMs', options.deliveryTimeoutMs ?? 120_000, 1),
    autoCreateTopics: oneOf('autoCreateTopics', options.autoCreateTopics ?? true, [true, false]),
    partitioner: optionalFunction('partitioner', options.partitioner),
    transactionalId:
      options.transactionalId === undefined ? undefined : checkTransactionalId(options.transactionalId),
    transactionTimeoutMs: integer('transactionTimeoutMs', options.transactionTimeoutMs ?? 60_000, 1),
  };
  if (settings.transactionalId !== undefined && !idempotent)
    throw new RangeError('transactionalId needs acks "all" and idempotent true');
  if (settings.transactionalId === undefined && options.transactionTimeoutMs !== undefined)
    throw new TypeError('transactionTimeoutMs needs a transactionalId');
  if (settings.lingerMs >= settings.deliveryTimeoutMs) {
    throw new RangeError('lingerMs must be less than deliveryTimeoutMs, or sends expire while they linger');
  }
  return settings;
}

export function checkTransactionalId(id: unknown): string {
  if (typeof id === 'string' && id !== '' && Buffer.byteLength(id) <= MAX_TRANSACTIONAL_ID_BYTES) return id;
  throw new TypeError(
    `transactionalId must be a string of 1 to ${MAX_TRANSACTIONAL_ID_BYTES} bytes, not ${show(id)}`,
  );
}
