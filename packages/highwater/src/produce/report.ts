/** What `produce` says at its end. */
import { formatCount, plural } from '../terminal/units.ts';
import type { LineSet } from './line-set.ts';
import type { TransferResult } from './transfer.ts';

/** At acks=0 nothing says that a record is stored. */
type Verb = 'stored' | 'sent';

export function summarize(topic: string, result: TransferResult, verb: Verb): string {
  const { recordCount, emptyCount, partitionCount, isTopicNew, isComplete } = result;
  const empty = isComplete && emptyCount > 0 ? ` (${formatCount(emptyCount)} empty)` : '';
  const records = plural(recordCount, 'record') + empty;
  const spread = partitionCount > 1 ? `${partitionCount} partitions of ` : '';
  const place = `${spread}${isTopicNew ? 'the new ' : ''}topic ${JSON.stringify(topic)}`;
  return verb === 'stored'
    ? `Stored ${records} in ${place}.`
    : `Sent ${records} to ${place}, unacknowledged.`;
}

export function summarizeAsJson(topic: string, result: TransferResult): Record<string, unknown> {
  const { recordCount, isComplete, done, unknown } = result;
  return {
    topic,
    recordCount,
    isComplete,
    skipLines: done.toArgument(),
    unknownLines: unknown.isEmpty ? null : unknown.toString(),
  };
}

/** Which lines are stored, and how to go on from there. */
export function describeResumption(
  { done, unknown }: Pick<TransferResult, 'done' | 'unknown'>,
  verb: Verb,
): string {
  if (done.isEmpty && unknown.isEmpty) return `Nothing was ${verb}.`;
  const again = (lines: LineSet): string => `--skip-lines ${lines.toArgument()}`;
  if (unknown.isEmpty) {
    return `${nameLines(done)} ${verb} or skipped, and no others. To go on, give the same input with ${again(done)}`;
  }
  return (
    `${done.isEmpty ? 'No line is known to be' : nameLines(done)} ${verb} or skipped. ` +
    `${nameLines(unknown)} in doubt, since no answer came. No others are ${verb}. ` +
    `To go on with no duplicate, give the same input with ${again(done.union(unknown))} and, with no loss, with ${again(done)}`
  );
}

function nameLines(lines: LineSet): string {
  const text = lines.toString();
  return /^\d+$/.test(text) ? `Line ${text} is` : `Lines ${text} are`;
}
