/**
 * What clients did and saw, in the order in which they report it. It only records; `checkHistory` judges.
 *
 * A partition is an opaque string. Put the topic's id in it, and a recreated topic is a different log.
 * Times come from one clock that never goes back. Equal times count as concurrent.
 * Where transactions write, every read must be one of committed records.
 */

export interface SendRequest {
  /**
   * The sends of one producer must land in the order in which they began, whatever their outcome.
   * Use a new name where that promise ends, as it does with a new producer id.
   */
  readonly producer: string;
  /** Leave it out if the sender cannot know, as while a topic is being recreated. */
  readonly partition?: string;
  /** Unique in the history. */
  readonly value: string;
  /** Stands for everything else that must come back unchanged (key, headers, padding): a digest will do. */
  readonly content?: string;
  /** The same for the sends of one producer that form one operation, such as a batch. */
  readonly operation?: number;
  /** The name of the transaction that it is part of, unique in the history. */
  readonly transaction?: string;
  /** The value of the record that a consume, transform, produce loop has made this one from. */
  readonly input?: string;
}

export type TransactionOutcome = 'committed' | 'aborted' | 'unknown';

export interface Transaction {
  outcome: TransactionOutcome;
  /** Its place among all requests to commit, from 1. Without one it cannot have committed. */
  commitRequestNumber: number | undefined;
}

/** `failed` means that every attempt definitely failed. Timeouts, disconnects and lost leadership are `unknown`. */
export type SendOutcome =
  | { readonly type: 'ok'; readonly partition: string; readonly offset: number; readonly atMs: number }
  | { readonly type: 'failed' | 'unknown' };

export interface Send extends SendRequest {
  readonly startedAtMs: number;
  outcome: SendOutcome;
}

export interface ReadRecord {
  readonly offset: number;
  readonly value: string;
  readonly content?: string;
}

export interface Read {
  readonly records: readonly ReadRecord[];
  /** How many transactions had asked to commit when it returned. */
  readonly commitRequestCount: number;
}

export type ConsumerStep =
  | { readonly type: 'seek'; readonly consumer: string; readonly offset: number }
  | ({ readonly type: 'poll'; readonly consumer: string } & Read);

export interface EndOffsetRead {
  /**
   * A deposed leader may answer for a while, as in Kafka, so only a client that never returns to an older leader
   * epoch is promised order. An answer is compared with the earlier ones of the same client, and with the
   * acknowledgements of a producer of that name. Reads without a name count as one client.
   */
  readonly client?: string;
  readonly offset: number;
  readonly startedAtMs: number;
  readonly endedAtMs: number;
}

export interface PartitionHistory {
  readonly steps: ConsumerStep[];
  readonly endOffsets: EndOffsetRead[];
  /** Records below this offset may be missing. Infinite once the topic is deleted. */
  removableBelow: number;
  finalRead: readonly ReadRecord[] | undefined;
  /** Each of its records must have exactly one output. */
  isTransformed: boolean;
}

export class History {
  readonly #sends = new Map<string, Send>();
  readonly #partitions = new Map<string, PartitionHistory>();
  readonly #transactions = new Map<string, Transaction>();
  #commitRequestCount = 0;

  /** By value, in the order in which they began. */
  get sends(): ReadonlyMap<string, Readonly<Send>> {
    return this.#sends;
  }

  get partitions(): ReadonlyMap<string, Readonly<PartitionHistory>> {
    return this.#partitions;
  }

  get transactions(): ReadonlyMap<string, Readonly<Transaction>> {
    return this.#transactions;
  }

  /** Call it before the first attempt. The outcome is unknown until `endSend` says otherwise. */
  beginSend(request: SendRequest, atMs: number): void {
    if (this.#sends.has(request.value)) throw new Error(`The value ${request.value} is not unique`);
    this.#sends.set(request.value, { ...request, startedAtMs: atMs, outcome: { type: 'unknown' } });
    if (request.partition !== undefined) this.#partition(request.partition);
    if (request.transaction !== undefined) this.#transaction(request.transaction);
  }

  /** `ok` promises that the record is replicated, so log an acknowledgement below acks=all as `unknown`. */
  endSend(value: string, outcome: SendOutcome): void {
    const send = this.#sends.get(value);
    if (send === undefined) throw new Error(`The send of ${value} never began`);
    if (send.outcome.type !== 'unknown') throw new Error(`The send of ${value} has already ended`);
    send.outcome = outcome;
    if (outcome.type === 'ok') this.#partition(outcome.partition);
  }

  /** Call it before the first attempt to commit. */
  requestCommit(name: string): void {
    this.#transaction(name).commitRequestNumber ??= ++this.#commitRequestCount;
  }

  /** The outcome is unknown until this says otherwise. `aborted` promises that it never commits. */
  endTransaction(name: string, outcome: TransactionOutcome): void {
    const transaction = this.#transaction(name);
    if (transaction.outcome !== 'unknown') throw new Error(`The transaction ${name} has already ended`);
    if (outcome === 'committed' && transaction.commitRequestNumber === undefined)
      throw new Error(`The transaction ${name} never asked to commit`);
    transaction.outcome = outcome;
  }

  /** A loop has read the whole partition by the time of the final reads, and has sent an output for each record. */
  requireOutputs(partition: string): void {
    this.#partition(partition).isTransformed = true;
  }

  /** The consumer chose to go on from `offset`. Without a seek, its first poll may start anywhere. */
  seek(consumer: string, partition: string, offset: number): void {
    this.#partition(partition).steps.push({ type: 'seek', consumer, offset });
  }

  /** What one poll returned for one partition. Consumers are held to the rules of `assign`. */
  poll(consumer: string, partition: string, records: readonly ReadRecord[]): void {
    if (records.length === 0) return;
    const commitRequestCount = this.#commitRequestCount;
    this.#partition(partition).steps.push({ type: 'poll', consumer, records, commitRequestCount });
  }

  /** A successful ListOffsets(latest). */
  endOffset(partition: string, read: EndOffsetRead): void {
    this.#partition(partition).endOffsets.push(read);
  }

  /**
   * Retention or DeleteRecords was entitled to remove the records below `offset`. The checker takes this on trust,
   * so derive it from what the test asked for wherever possible, not from what a broker reports.
   */
  allowRemoval(partition: string, offset: number): void {
    const history = this.#partition(partition);
    history.removableBelow = Math.max(history.removableBelow, offset);
  }

  /** The partition's topic was deleted, or may have been: nothing in it needs to survive, and it needs no final read. */
  allowDeletion(partition: string): void {
    this.allowRemoval(partition, Infinity);
  }

  /** The whole partition as a fresh client reads it, after all faults have healed and all sends have ended. */
  finalRead(partition: string, records: readonly ReadRecord[]): void {
    this.#partition(partition).finalRead = records;
  }

  #transaction(name: string): Transaction {
    const transaction = this.#transactions.get(name) ?? {
      outcome: 'unknown',
      commitRequestNumber: undefined,
    };
    this.#transactions.set(name, transaction);
    return transaction;
  }

  #partition(partition: string): PartitionHistory {
    let history = this.#partitions.get(partition);
    if (history === undefined) {
      history = { steps: [], endOffsets: [], removableBelow: 0, finalRead: undefined, isTransformed: false };
      this.#partitions.set(partition, history);
    }
    return history;
  }
}
