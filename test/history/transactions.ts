/** What transactions promise to readers of committed records. Interleaved writes of two transactions are normal. */
import type { Anomaly, AnomalyType } from './anomalies.ts';
import type { History, Send } from './history.ts';
import { readsOf } from './observed-log.ts';

type Report = (type: AnomalyType, partition: string | undefined, message: string) => void;

export interface TransactionVerdict {
  readonly anomalies: Anomaly[];
  /** Those that were reported as committed, and those of unknown outcome that a reader has shown to be. */
  readonly committed: ReadonlySet<string>;
}

export function checkTransactions(history: History): TransactionVerdict {
  const anomalies: Anomaly[] = [];
  const report: Report = (type, partition, message) => anomalies.push({ type, partition, message });
  const committed = checkReads(history, report);
  const kept = new Set<string>();
  for (const { finalRead = [] } of history.partitions.values())
    for (const { value } of finalRead) kept.add(value);
  checkWholeness(history, committed, kept, report);
  checkOutputs(history, kept, report);
  return { anomalies, committed };
}

/** Returns the transactions that have committed. */
function checkReads({ transactions, partitions, sends }: History, report: Report): Set<string> {
  const committed = new Set<string>();
  for (const [name, { outcome }] of transactions) if (outcome === 'committed') committed.add(name);
  const flagged = new Set<string>();
  for (const [partition, seen] of partitions) {
    for (const { records, commitRequestCount } of readsOf(seen)) {
      for (const { offset, value } of records) {
        const name = sends.get(value)?.transaction;
        const transaction = name === undefined ? undefined : transactions.get(name);
        if (name === undefined || transaction === undefined || flagged.has(value)) continue;
        const { outcome, commitRequestNumber } = transaction;
        const read = `${value} was read at offset ${offset}`;
        if (outcome === 'aborted' || commitRequestNumber === undefined) {
          flagged.add(value);
          report('aborted-read', partition, `${read}, yet ${name} never committed`);
          continue;
        }
        committed.add(name);
        if (commitRequestNumber <= commitRequestCount) continue;
        flagged.add(value);
        report('read-before-commit', partition, `${read} before ${name} asked to commit`);
      }
    }
  }
  return committed;
}

function checkWholeness(
  history: History,
  committed: ReadonlySet<string>,
  kept: ReadonlySet<string>,
  report: Report,
): void {
  for (const send of history.sends.values()) {
    const { transaction: name, value, partition } = send;
    if (name === undefined || !committed.has(name) || kept.has(value) || mayBeMissing(history, send))
      continue;
    if (history.transactions.get(name)?.outcome === 'committed')
      report('lost-commit', partition, `${name} committed, and its ${value} is missing`);
    else report('torn-transaction', partition, `part of ${name} was read, and its ${value} is missing`);
  }
}

/** A partition without a final read is an anomaly of its own. */
function mayBeMissing({ partitions }: History, { partition, outcome }: Send): boolean {
  const name = outcome.type === 'ok' ? outcome.partition : partition;
  const seen = name === undefined ? undefined : partitions.get(name);
  if (seen === undefined) return false;
  return seen.finalRead === undefined || (outcome.type === 'ok' ? outcome.offset : 0) < seen.removableBelow;
}

function checkOutputs({ partitions, sends }: History, kept: ReadonlySet<string>, report: Report): void {
  const outputsOf = new Map<string, string[]>();
  for (const { input, value } of sends.values())
    if (input !== undefined && kept.has(value))
      outputsOf.set(input, [...(outputsOf.get(input) ?? []), value]);
  for (const [partition, { isTransformed, finalRead = [] }] of partitions) {
    for (const { offset, value } of isTransformed ? finalRead : []) {
      const outputs = outputsOf.get(value) ?? [];
      const input = `${value} at offset ${offset}`;
      if (outputs.length === 0) report('missing-output', partition, `${input} has no output`);
      if (outputs.length > 1)
        report('double-output', partition, `${input} has the outputs ${outputs.join(' and ')}`);
    }
  }
}
