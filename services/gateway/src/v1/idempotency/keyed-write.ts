import type { BatchOutcome, KafkaError, ProducerRecord, StampedBatch } from '@highwater/client';
import { kafkaProblem, unavailable } from '../../brokers/kafka-problem.ts';
import { Problem } from '../../problem.ts';
import { type Entry, isSamePlan, mergeEntries } from './entry.ts';
import { checkBatchCount, layOut, type LayoutTerms, type PartitionBatches } from './layout.ts';
import {
  mostSevereOf,
  incomplete,
  interrupted,
  isTransient,
  type RecordMetadata,
  metadataOf,
} from './outcome.ts';
import type { Identity, ProducerIds } from './producer-ids.ts';
import { firstFailure, fits, isComplete, nextRound, withOutcomes } from './rounds.ts';
import { type EntryStore, SavedEntry } from './saved-entry.ts';

export interface KeyedRequest {
  readonly entryName: string;
  readonly fingerprint: string;
  readonly records: readonly ProducerRecord[];
  readonly timeoutMs: number;
  /** Called only if the key is new. Throws if the topic would refuse the records. */
  readonly admit: () => { readonly terms: LayoutTerms; readonly lifetimeMs: number };
}

export interface KeyedWorld {
  readonly store: EntryStore;
  readonly ids: ProducerIds;
  readonly send: (batches: readonly StampedBatch[], timeoutMs: number) => Promise<BatchOutcome[]>;
  /** The wall clock, since a key's end is shared between gateways. */
  readonly nowMs: () => number;
}

/** A plan's entry, and the batches that this request has cut by it. */
interface Work {
  readonly entry: Entry;
  readonly shares: readonly PartitionBatches[];
  /** Set for the plan's author. */
  readonly identity?: Identity;
}

/**
 * One request with an Idempotency-Key. The first with its key saves a plan, and it and every repeat then carry
 * that plan out, with no lock and no waiting for each other: the brokers drop whatever they have already.
 *
 * 1. A plan is saved before any of its batches is sent, so a repeat sends the very same ones.
 * 2. A batch's offset is saved before the next batch of its partition is sent. So the batch that a repeat
 *    starts from is either new to the broker or the last that it has from this producer, which it remembers.
 * 3. A producer id moves on to another plan only once this one is saved as complete, or withdrawn.
 */
export class KeyedWrite {
  readonly #world: KeyedWorld;
  readonly #request: KeyedRequest;
  readonly #saved: SavedEntry;
  readonly #deadlineMs: number;

  constructor(world: KeyedWorld, request: KeyedRequest) {
    this.#world = world;
    this.#request = request;
    this.#saved = new SavedEntry(world.store, request.entryName, world.nowMs);
    this.#deadlineMs = world.nowMs() + request.timeoutMs;
  }

  /** Resolves with every record's partition and offset once all are stored, or rejects with a `Problem`. */
  async run(): Promise<RecordMetadata[]> {
    const work = await this.#findOrMakePlan();
    const { shares, identity } = work;
    let { entry } = work;
    while (!isComplete(shares, entry)) {
      const round = nextRound(shares, entry);
      const outcomes = await this.#world.send(round, this.#timeLeftMs(shares, entry));
      if (identity !== undefined) await this.#withdrawIfUntouched(identity, outcomes);
      const learnt = withOutcomes(shares, entry, outcomes);
      try {
        entry = await this.#save(learnt, outcomes);
      } catch (error) {
        // All is stored, so say so. The id is retired, and a repeat gets the offsets from the brokers.
        if (error instanceof Problem && isComplete(shares, learnt)) return metadataOf(shares, learnt);
        throw error;
      }
      const error = firstFailure(shares, entry, round, outcomes);
      if (error !== undefined) throw this.#giveUp(shares, entry, error);
    }
    if (identity !== undefined) this.#world.ids.giveBack(identity);
    return metadataOf(shares, entry);
  }

  async #findOrMakePlan(): Promise<Work> {
    let own: Required<Work> | undefined;
    await this.#saved.read();
    while (this.#world.nowMs() < this.#deadlineMs) {
      const found = this.#saved.seen;
      if (found === undefined) {
        own ??= await this.#makePlan();
        if (await this.#saved.tryWrite(own.entry)) return own;
        continue;
      }
      // A write that is reported as too late may have been our own, sent twice.
      if (own !== undefined && isSamePlan(found, own.entry)) return { ...own, entry: found };
      if (own !== undefined) this.#world.ids.giveBack(own.identity);
      own = undefined;
      if (found.plan.fingerprint !== this.#request.fingerprint) throw keyReused();
      const shares = layOut(this.#request.records, found.plan);
      if (!fits(shares, found)) throw new Error('A saved entry does not fit the layout of its own request');
      if (found.isJoined || isComplete(shares, found)) return { entry: found, shares };
      const entry = { ...found, isJoined: true };
      if (await this.#saved.tryWrite(entry)) return { entry, shares };
    }
    throw interrupted('Time ran out before the request could begin');
  }

  async #makePlan(): Promise<Required<Work>> {
    const { admit, records, fingerprint } = this.#request;
    const { terms, lifetimeMs } = admit();
    const shares = layOut(records, terms);
    checkBatchCount(shares, terms);
    const identity = await this.#world.ids.take();
    const { producerId, producerEpoch } = identity;
    const expiresAtMs = this.#world.nowMs() + lifetimeMs;
    const plan = { ...terms, fingerprint, producerId, producerEpoch, expiresAtMs };
    return { entry: { plan, isJoined: false, offsets: shares.map(() => []) }, shares, identity };
  }

  /** Throws if there is none. Past the key's end, the brokers may have forgotten what they have. */
  #timeLeftMs(shares: readonly PartitionBatches[], entry: Entry): number {
    const leftMs = Math.min(this.#deadlineMs, entry.plan.expiresAtMs) - this.#world.nowMs();
    if (leftMs > 0) return leftMs;
    throw this.#expiry(shares, entry) ?? interrupted('Time ran out before all the records were acknowledged');
  }

  /** If nothing of the plan was or can be stored, frees the key and throws the refusal that any produce would get. */
  async #withdrawIfUntouched(identity: Identity, outcomes: readonly BatchOutcome[]): Promise<void> {
    const errors = outcomes.flatMap((outcome) => (outcome.status === 'failed' ? outcome.error : []));
    const error = mostSevereOf(errors);
    if (error === undefined || errors.length < outcomes.length) return;
    const { seen } = this.#saved;
    if (seen === undefined || seen.isJoined || seen.offsets.some(({ length }) => length > 0)) return;
    if (!(await this.#saved.tryWrite(undefined))) return;
    this.#world.ids.giveBack(identity);
    throw isTransient(error) ? unavailable(error) : kafkaProblem(error);
  }

  /** Returns all that is now known, which is more than `learnt` if a repeat is ahead. */
  async #save(learnt: Entry, outcomes: readonly BatchOutcome[]): Promise<Entry> {
    if (outcomes.some(({ status }) => status !== 'stored')) await this.#saved.read();
    // Each lost race means that the entry has grown, so this ends.
    while (true) {
      const { seen } = this.#saved;
      if (seen !== undefined && !isSamePlan(seen, learnt)) {
        throw interrupted('The key expired or was lost, and another request has taken it');
      }
      // An entry that the store has lost is put back. Who else follows its plan is then unknown.
      const merged = seen === undefined ? { ...learnt, isJoined: true } : mergeEntries(seen, learnt);
      if (seen !== undefined && offsetCountOf(merged) === offsetCountOf(seen)) return merged;
      if (await this.#saved.tryWrite(merged)) return merged;
    }
  }

  #giveUp(shares: readonly PartitionBatches[], entry: Entry, error: KafkaError): Problem {
    if (!isTransient(error)) return incomplete(metadataOf(shares, entry), error.message, error.code);
    return this.#expiry(shares, entry) ?? interrupted(error.message, error.code);
  }

  /** A 503 would invite a repeat, which an expired key no longer makes safe. */
  #expiry(shares: readonly PartitionBatches[], entry: Entry): Problem | undefined {
    if (this.#world.nowMs() < entry.plan.expiresAtMs) return undefined;
    return incomplete(metadataOf(shares, entry), 'The Idempotency-Key has expired', 'TIMED_OUT');
  }
}

function offsetCountOf({ offsets }: Entry): number {
  return offsets.reduce((sum, { length }) => sum + length, 0);
}

function keyReused(): Problem {
  return new Problem(
    'idempotency_key_reused',
    'This Idempotency-Key was used on this topic with another body or query. Repeat a request byte for byte, ' +
      'and give each new one a new key. Nothing of this one was stored.',
  );
}
