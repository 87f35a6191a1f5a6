import type { Anomaly, Flag } from './anomalies.ts';
import type { History, PartitionHistory, Send } from './history.ts';
import { type Ack, ObservedLog, readsOf } from './observed-log.ts';
import { checkEndOffsets, checkPollOrder, checkRealTimeOrder, checkSendOrder, type Landed } from './order.ts';
import { checkTransactions } from './transactions.ts';

export interface CheckOptions {
  /** A run in which hardly anything was acknowledged loses nothing and proves nothing. */
  readonly minAcks: number;
}

export interface Verdict {
  readonly anomalies: Anomaly[];
  readonly sends: Record<'ok' | 'failed' | 'unknown', number>;
  /** Records returned by polls, final reads left out. */
  readonly polled: number;
  /** The transactions that were reported as committed, or that a reader has shown to be. */
  readonly committed: ReadonlySet<string>;
}

/** Judges a finished history, in O(n log n). Groups and compaction are beyond it. */
export function checkHistory(history: History, { minAcks }: CheckOptions): Verdict {
  const { anomalies, committed } = checkTransactions(history);
  const sends = { ok: 0, failed: 0, unknown: 0 };
  for (const { outcome } of history.sends.values()) sends[outcome.type]++;
  if (sends.ok < minAcks) {
    const message = `${sends.ok} sends were acknowledged, and the run needs ${minAcks}`;
    anomalies.push({ type: 'too-few-acks', partition: undefined, message });
  }

  let polled = 0;
  for (const [partition, seen] of history.partitions) {
    const flag: Flag = (type, message) => anomalies.push({ type, partition, message });
    // Readers rightly pass over what a transaction has stored and not committed.
    const acks = acksIn(partition, history.sends).filter(
      ({ send }) => send.transaction === undefined || committed.has(send.transaction),
    );
    const log = new ObservedLog(acks, seen, flag);
    const landed = landedIn(log, history.sends);
    checkOrigins(partition, seen, history.sends, flag);
    checkSurvival(seen, acks, history.sends, flag);
    checkPollOrder(seen, log, flag);
    checkSendOrder(landed, flag);
    checkRealTimeOrder(landed, acks, flag);
    checkEndOffsets(seen, acks, flag);
    for (const step of seen.steps) if (step.type === 'poll') polled += step.records.length;
  }
  return { anomalies, sends, polled, committed };
}

function acksIn(partition: string, sends: ReadonlyMap<string, Send>): Ack[] {
  const acks: Ack[] = [];
  for (const send of sends.values()) {
    const { outcome } = send;
    if (outcome.type === 'ok' && outcome.partition === partition) {
      acks.push({ send, offset: outcome.offset, atMs: outcome.atMs });
    }
  }
  return acks;
}

function landedIn(log: ObservedLog, sends: ReadonlyMap<string, Send>): Landed[] {
  const landed: Landed[] = [];
  for (const send of sends.values()) {
    const offset = log.offsetOf(send.value);
    if (offset !== undefined) landed.push({ send, offset });
  }
  return landed;
}

/** Whatever was read must have been sent, to this partition, in this form, by a send that can have succeeded. */
function checkOrigins(
  partition: string,
  seen: PartitionHistory,
  sends: ReadonlyMap<string, Send>,
  flag: Flag,
): void {
  const flagged = new Set<string>();
  for (const { records } of readsOf(seen)) {
    for (const { offset, value, content } of records) {
      if (flagged.has(value)) continue;
      const send = sends.get(value);
      if (send === undefined || (send.partition ?? partition) !== partition) {
        flag('unsent-value', `nobody sent ${value} here, yet it was read at offset ${offset}`);
      } else if (send.outcome.type === 'failed') {
        flag('G1a', `the send of ${value} failed, yet it was read at offset ${offset}`);
      } else if (send.content !== content) {
        flag('changed-bytes', `${value} was sent as ${String(send.content)} and read as ${String(content)}`);
      } else {
        continue;
      }
      flagged.add(value);
    }
  }
}

/** Whatever was acknowledged or read must be in the final read, unless it was allowed to go, or is judged with its transaction. */
function checkSurvival(
  seen: PartitionHistory,
  acks: readonly Ack[],
  sends: ReadonlyMap<string, Send>,
  flag: Flag,
): void {
  if (seen.removableBelow === Infinity) return;
  if (seen.finalRead === undefined) {
    flag('no-final-read', 'the partition was not read at the end');
    return;
  }
  const accountedFor = new Set(seen.finalRead.map((record) => record.value));
  const mayBeMissing = (offset: number, value: string): boolean =>
    offset < seen.removableBelow || accountedFor.has(value) || sends.get(value)?.transaction !== undefined;
  let highestRead = -Infinity;
  for (const { records } of readsOf(seen)) {
    for (const { offset, value } of records) {
      highestRead = Math.max(highestRead, offset);
      if (mayBeMissing(offset, value)) continue;
      accountedFor.add(value);
      flag('vanished', `${value} was read at offset ${offset} and is gone`);
    }
  }
  for (const { send, offset } of acks) {
    if (mayBeMissing(offset, send.value)) continue;
    const type = offset <= highestRead ? 'lost-write' : 'unseen';
    flag(type, `${send.value} was acknowledged at offset ${offset} and never read`);
  }
}
