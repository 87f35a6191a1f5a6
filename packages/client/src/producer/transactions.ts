import type { Cluster } from '../cluster/cluster.ts';
import { asKafkaError, clientClosed, KafkaError } from '../errors.ts';
import { groupOffsetsOf, type TransactionalOffsets } from '../group/transactional.ts';
import { abortedBy, OpenTransaction, type TransactionParts } from './open-transaction.ts';
import type { Sender } from './sender.ts';
import { TransactionProtocol, type TransactionSettings } from './transaction-protocol.ts';
import type { Transaction } from './types.ts';

/** The producer's own calls, which know nothing of transactions. */
export interface Writer<Key, Value> extends Pick<Transaction<Key, Value>, 'send' | 'sendAll'> {
  flush(): Promise<void>;
}

/** One call of `Producer.transaction`. */
interface Run {
  readonly open: OpenTransaction;
  /** The calls of `tx` that have not settled. They never reject. */
  readonly pending: Set<Promise<unknown>>;
  /** By consumer, the latest that the transaction commits. */
  readonly offsets: Map<object, TransactionalOffsets>;
  hasReturned: boolean;
}

/** Runs a producer's transactions, one at a time, and keeps their callbacks and consumers from spoiling them. */
export class Transactions<Key, Value> {
  readonly #parts: TransactionParts;
  readonly #writer: Writer<Key, Value>;
  /** Those of all earlier transactions, since a callback may throw before it has named its consumer. */
  #consumers: WeakRef<object>[] = [];
  /** A transaction has failed before it named a consumer, so one that is not known yet may have lost its records. */
  #hasFailedBlind = false;
  #isRunning = false;
  #run: Run | undefined;
  #isStopped = false;

  constructor(cluster: Cluster, settings: TransactionSettings, sender: Sender, writer: Writer<Key, Value>) {
    this.#parts = { cluster, settings, sender, protocol: new TransactionProtocol(cluster, settings) };
    this.#writer = writer;
  }

  async run<Result>(work: (tx: Transaction<Key, Value>) => Result | PromiseLike<Result>): Promise<Result> {
    if (this.#isRunning)
      throw new TypeError(
        'A producer runs one transaction at a time: await the last one, or use another transactionalId',
      );
    this.#isRunning = true;
    try {
      const run = (this.#run = await this.#start());
      const result = await this.#perform(run, work);
      for (const offsets of run.offsets.values()) offsets.onCommitted();
      return result;
    } catch (error) {
      this.#hasFailedBlind ||= (this.#run?.offsets.size ?? 0) === 0;
      for (const consumer of this.#liveConsumers()) groupOffsetsOf(consumer).onAborted();
      throw error;
    } finally {
      this.#isRunning = false;
      this.#run = undefined;
    }
  }

  /** Aborts a transaction whose callback still runs, which may be the caller, and waits for the end of any. */
  async stop(): Promise<void> {
    this.#isStopped = true;
    const run = this.#run;
    if (run === undefined) return;
    if (!run.hasReturned) run.open.abort(clientClosed());
    await Promise.allSettled([this.#finish(run)]);
  }

  disconnect(): void {
    this.#parts.protocol.close();
    this.#run?.open.abort(clientClosed());
  }

  async #start(): Promise<Run> {
    try {
      this.#checkNotStopped();
      const identity = await this.#parts.protocol.prepare();
      this.#checkNotStopped();
      const open = (this.#parts.sender.transaction = new OpenTransaction(this.#parts, identity));
      return { open, pending: new Set(), offsets: new Map(), hasReturned: false };
    } catch (error) {
      throw abortedBy(asKafkaError(error));
    }
  }

  async #perform<Result>(
    run: Run,
    work: (tx: Transaction<Key, Value>) => Result | PromiseLike<Result>,
  ): Promise<Result> {
    const { open } = run;
    let result: Result;
    try {
      this.#checkNotStopped();
      result = await work(this.#handleOf(run));
    } catch (error) {
      run.hasReturned = true;
      open.abort(error);
      await this.#finish(run);
      throw this.#explain(error);
    }
    run.hasReturned = true;
    await this.#finish(run).catch((error: unknown) => {
      throw asKafkaError(error).outcome === 'failed' ? abortedBy(error) : error;
    });
    if (open.failure !== undefined) throw this.#explain(open.failure.error);
    return result;
  }

  async #finish({ open, pending }: Run): Promise<void> {
    await Promise.all([this.#writer.flush(), ...pending]);
    await open.finish();
  }

  /** The application's own errors are left as they are. */
  #explain(error: unknown): unknown {
    return error instanceof KafkaError ? abortedBy(this.#parts.protocol.fencedError ?? error) : error;
  }

  #handleOf(run: Run): Transaction<Key, Value> {
    return {
      send: (...args) => this.#call(run, () => this.#writer.send(...args)),
      sendAll: (...args) =>
        this.#call(run, async () => {
          const outcomes = await this.#writer.sendAll(...args);
          const failed = outcomes.find((outcome) => 'error' in outcome);
          if (failed !== undefined) run.open.abort(failed.error);
          return outcomes;
        }),
      commitOffsets: (consumer) => this.#call(run, () => this.#commitOffsets(run, consumer)),
    };
  }

  /** The transaction reports a call's failure, so the promise that is returned may be ignored. */
  #call<T>({ open, pending, hasReturned }: Run, start: () => Promise<T>): Promise<T> {
    if (hasReturned) {
      const error = new TypeError(
        'A transaction was used after its callback had returned: await all that uses tx',
      );
      open.abort(error);
      // The transaction has committed without this call, and only an unhandled rejection can tell of that.
      if (open.failure === undefined) return Promise.reject(error);
      return markHandled(Promise.reject(error));
    }
    if (open.failure !== undefined) return markHandled(Promise.reject(abortedBy(open.failure.error)));
    const call = start().catch((error: unknown) => {
      open.abort(error);
      const cause = open.failure?.error;
      throw error instanceof KafkaError ? abortedBy(cause) : error;
    });
    const forget = (): boolean => pending.delete(settled);
    const settled: Promise<unknown> = call.then(forget, forget);
    pending.add(settled);
    return call;
  }

  async #commitOffsets(run: Run, consumer: object): Promise<void> {
    const offsets = groupOffsetsOf(consumer);
    run.offsets.set(consumer, offsets);
    if (!this.#liveConsumers().includes(consumer)) {
      this.#consumers.push(new WeakRef(consumer));
      const reason =
        'An earlier transaction failed before it named its consumer, so this one must deliver its records again';
      if (this.#hasFailedBlind)
        throw new KafkaError('POLL_REQUIRED', `${reason}: poll before the next transaction`);
    }
    if (offsets.offsets.length > 0) await run.open.commitOffsets(offsets);
  }

  #liveConsumers(): object[] {
    this.#consumers = this.#consumers.filter((reference) => reference.deref() !== undefined);
    return this.#consumers.flatMap((reference) => reference.deref() ?? []);
  }

  #checkNotStopped(): void {
    if (this.#isStopped) throw clientClosed();
  }
}

function markHandled<T>(promise: Promise<T>): Promise<T> {
  promise.catch(() => undefined);
  return promise;
}
