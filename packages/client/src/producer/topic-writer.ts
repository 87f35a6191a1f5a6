import type { BufferPool } from '../cluster/buffer-pool.ts';
import { KafkaError, messageOf, nameTopic, unknownPartition } from '../errors.ts';
import { show } from '../options.ts';
import type { TopicDescription } from '../types.ts';
import { batchBytesOf, faultOf, invalidRecord, isCount } from './check-record.ts';
import { partitionForKey } from './murmur2.ts';
import { PartitionQueue, type QueueContext } from './partition-queue.ts';
import { ProducerBatch } from './producer-batch.ts';
import type { SendCall } from './send-call.ts';
import type { Partitioner, ProducerRecord } from './types.ts';

export interface WriterContext extends QueueContext {
  readonly pool: BufferPool;
  readonly refresh: (topic: string) => void;
  /** The queues that hold batches. */
  readonly active: Set<PartitionQueue>;
}

/**
 * Chooses partitions for one topic's records and copies them into batches. It lives as long as the producer,
 * because its queues hold sequence numbers that the brokers remember.
 */
export class TopicWriter {
  description: TopicDescription;
  readonly #context: WriterContext;
  readonly #queues: (PartitionQueue | undefined)[] = [];
  #sticky: number;

  constructor(description: TopicDescription, context: WriterContext) {
    this.description = description;
    this.#context = context;
    this.#sticky = Math.floor(context.random() * description.partitions.length);
  }

  /** Batches or refuses the call's records in order. Returns false if the pool runs dry first. */
  write(call: SendCall, nowMs: number): boolean {
    while (!call.isBatched) {
      const record = call.nextRecord;
      const fault = faultOf(record);
      if (fault !== undefined) call.refuseNext(record instanceof KafkaError ? record : invalidRecord(fault));
      else if (!this.#writeRecord(call, record as ProducerRecord, nowMs)) return false;
    }
    return true;
  }

  #writeRecord(call: SendCall, record: ProducerRecord, nowMs: number): boolean {
    const chosen = call.nextPartition ?? this.#choose(record);
    if (typeof chosen === 'object') {
      call.refuseNext(chosen);
      return true;
    }
    const partitionCount = this.description.partitions.length;
    let partition = chosen ?? this.#sticky % partitionCount;
    if (partition >= partitionCount) {
      this.#context.refresh(call.topic);
      call.refuseNext(unknownPartition(this.description.name, partition, partitionCount));
      return true;
    }
    let isAppended = this.#tryAppend(partition, call, record);
    if (!isAppended && chosen === undefined) {
      partition = this.#moveSticky();
      isAppended = this.#tryAppend(partition, call, record);
    }
    if (isAppended) {
      call.advance();
      return true;
    }
    call.nextPartition = partition;
    return this.#startBatch(partition, call, record, nowMs);
  }

  #tryAppend(partition: number, call: SendCall, record: ProducerRecord): boolean {
    return this.#queues[partition]?.lastBatch?.tryAppend(call, record) === true;
  }

  #startBatch(partition: number, call: SendCall, record: ProducerRecord, nowMs: number): boolean {
    const { pool, active, settings } = this.#context;
    const sizeBytes = batchBytesOf(record);
    const limit = settings.maxRequestBytes <= settings.bufferBytes ? 'maxRequestBytes' : 'bufferBytes';
    if (sizeBytes > settings[limit]) {
      const reason = `a record takes ${sizeBytes} bytes, and the producer's ${limit} is ${settings[limit]}`;
      call.refuseNext(new KafkaError('MESSAGE_TOO_LARGE', `${nameTopic(call.topic)}: ${reason}`));
      return true;
    }
    const pooled = pool.tryAllocate(sizeBytes);
    if (pooled === undefined) return false;
    const batch = new ProducerBatch(partition, nowMs, pooled);
    if (!batch.tryAppend(call, record))
      throw new Error('A record does not fit the buffer that was made for it');
    const queue = (this.#queues[partition] ??= new PartitionQueue(call.topic, partition, this.#context));
    queue.push(batch);
    active.add(queue);
    call.advance();
    return true;
  }

  /** Undefined for a record that may go anywhere. */
  #choose(record: ProducerRecord): number | KafkaError | undefined {
    if (record.partition !== undefined) return record.partition;
    const { partitioner } = this.#context.settings;
    const custom = partitioner && this.#askPartitioner(partitioner, record);
    if (custom !== undefined || record.key == null) return custom;
    const partitionCount = this.description.partitions.length;
    return partitionCount === 1 ? 0 : partitionForKey(record.key, partitionCount);
  }

  #askPartitioner(partitioner: Partitioner, { key = null }: ProducerRecord): number | KafkaError | undefined {
    try {
      const partition: unknown = partitioner({
        topic: this.description.name,
        key: typeof key === 'string' ? Buffer.from(key) : key,
        partitionCount: this.description.partitions.length,
      });
      if (partition === undefined || isCount(partition)) return partition;
      return invalidRecord(`The partitioner must return a partition or undefined, not ${show(partition)}`);
    } catch (cause) {
      return invalidRecord(`The partitioner failed: ${messageOf(cause)}`, cause);
    }
  }

  /** Records without a key fill one batch, and then move on to the next partition that has a leader. */
  #moveSticky(): number {
    const { partitions } = this.description;
    for (let left = partitions.length; left > 0; left--) {
      this.#sticky = (this.#sticky + 1) % partitions.length;
      if (partitions[this.#sticky]?.leader !== null) break;
    }
    return this.#sticky;
  }
}
