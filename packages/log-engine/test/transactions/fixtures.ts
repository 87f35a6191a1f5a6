import assert from 'node:assert/strict';
import * as engine from '../../src/index.ts';
import type { AbortedTransaction, LeaderAppendResult, Log } from '../../src/index.ts';
import { batchFrom } from '../compaction/fixtures.ts';

interface Epochs {
  readonly producerEpoch?: number;
  readonly coordinatorEpoch?: number;
  readonly transactionVersion?: number;
}

export const outcomeOf = (result: LeaderAppendResult) =>
  result.kind === 'refused' ? result.error : result.kind;

/** Appends a transactional batch as in `batchFrom`. Like the group coordinator's, it has no sequence by default. */
export function send(
  log: Log,
  producerId: number,
  text: string,
  { producerEpoch = 0, baseSequence = -1 } = {},
) {
  const batch = batchFrom(text, { producerId, producerEpoch, baseSequence, isTransactional: true });
  return outcomeOf(log.appendAsLeader(batch, log.latestEpoch ?? 0));
}

export function end(log: Log, producerId: number, outcome: 'commit' | 'abort', epochs: Epochs = {}) {
  const { producerEpoch = 0, coordinatorEpoch = 0, transactionVersion } = epochs;
  const marker = { producerId, producerEpoch, coordinatorEpoch, isCommit: outcome === 'commit' };
  return outcomeOf(
    log.appendAsLeader(engine.buildMarker(marker, 1_000_000), log.latestEpoch ?? 0, transactionVersion),
  );
}

/** Appends a batch for each word, and commits them. `7:a=1` is of producer 7's transaction, which `7:abort` ends. */
export function play(log: Log, script: string) {
  for (const word of script.split(' ')) {
    const [id, text] = word.split(':');
    if (!word.includes(':')) log.appendAsLeader(batchFrom(word), log.latestEpoch ?? 0);
    else if (text === 'commit' || text === 'abort') assert.equal(end(log, Number(id), text), 'appended');
    else assert.equal(send(log, Number(id), text), 'appended');
  }
  log.setHighWatermark(log.logEndOffset);
}

export async function fetchCommitted(log: Log, offset: number, maxBytes = Infinity) {
  const maxOffset = log.lastStableOffset;
  const slice = await log.read({ offset, maxOffset, maxBytes, minOneBatch: true, listsAborted: true });
  if (!slice) return undefined;
  const bytes = Buffer.alloc(slice.sizeBytes);
  await slice.readInto(bytes, 0);
  slice.release();
  const aborted = slice.abortedTransactions.map(({ producerId, firstOffset }) => ({
    producerId,
    firstOffset,
  }));
  return { batches: engine.splitBatches(bytes), aborted };
}

/** What the Java consumer hands out of one fetch. */
export async function visibleIn(
  batches: Buffer[],
  aborted: readonly Omit<AbortedTransaction, 'lastOffset'>[],
) {
  const abortingIds = new Set<number>();
  const waiting = [...aborted];
  const records = [];
  for (const batch of batches) {
    while (waiting.length > 0 && waiting[0].firstOffset <= engine.lastOffset(batch))
      abortingIds.add(waiting.splice(0, 1)[0].producerId);
    const id = engine.producerId(batch);
    if (engine.readMarker(batch)?.isCommit === false) abortingIds.delete(id);
    if (engine.isControl(batch) || (engine.isTransactional(batch) && abortingIds.has(id))) continue;
    records.push(...(await engine.readRecords(batch, { maxDecompressedBytes: 2 ** 20 })));
  }
  return records;
}

/** What a read_committed consumer gets, as in `['0:a=1', '3:b=2']`. */
export async function consume(log: Log, fromOffset = log.logStartOffset, maxBytes = Infinity) {
  const seen: string[] = [];
  for (let offset = fromOffset; ;) {
    const fetched = await fetchCommitted(log, offset, maxBytes);
    if (!fetched) return seen;
    for (const record of await visibleIn(fetched.batches, fetched.aborted))
      if (record.offset >= offset) seen.push(`${record.offset}:${record.key}=${record.value}`);
    offset = engine.lastOffset(fetched.batches[fetched.batches.length - 1]) + 1;
  }
}
