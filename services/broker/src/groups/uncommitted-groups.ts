import type { GroupRecord } from './records.ts';

/** What of a group a reply can show. */
export type Reflection = 'offsets' | 'everything';

/**
 * The groups that have records above the high watermark. Of any other group, the table holds just what is committed.
 * That is true under a new coordinator too: its log has every committed record, and the rest of it is noted here.
 */
export class UncommittedGroups {
  readonly #log: { readonly highWatermark: number };
  /** By group, where its latest such batch ends. Each map is in the order of those offsets. */
  readonly #endOffsets: Record<Reflection, Map<string, number>> = {
    offsets: new Map(),
    everything: new Map(),
  };

  constructor(log: { readonly highWatermark: number }) {
    this.#log = log;
  }

  /** Takes in the records of one batch. Batches must come in the order of the log. */
  note(records: readonly GroupRecord[], endOffset: number): void {
    const { highWatermark } = this.#log;
    const { offsets, everything } = this.#endOffsets;
    for (const { kind, groupId } of endOffset > highWatermark ? records : []) {
      moveToEnd(everything, groupId, endOffset);
      if (kind === 'offset') moveToEnd(offsets, groupId, endOffset);
    }
    dropCommitted(everything, highWatermark);
    dropCommitted(offsets, highWatermark);
  }

  has(groupId: string, reflection: Reflection): boolean {
    return (this.#endOffsets[reflection].get(groupId) ?? 0) > this.#log.highWatermark;
  }
}

function moveToEnd(endOffsets: Map<string, number>, groupId: string, endOffset: number): void {
  if (endOffsets.get(groupId) === endOffset) return;
  endOffsets.delete(groupId);
  endOffsets.set(groupId, endOffset);
}

function dropCommitted(endOffsets: Map<string, number>, highWatermark: number): void {
  for (const [groupId, endOffset] of endOffsets) {
    if (endOffset > highWatermark) return;
    endOffsets.delete(groupId);
  }
}
