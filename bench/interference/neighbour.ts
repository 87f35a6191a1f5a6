/**
 * The noisy client, in a process of its own so that its work never delays the bystander's event loop.
 * It takes a job on each line of input, and answers on one line with the offset that it reached in each partition.
 */
import { createInterface } from 'node:readline';
import type { Shape } from '../growth/records.ts';
import { appendOnceLed, appendWhile, connect, listOffset, type Place, readRange } from '../growth/wire.ts';

const PIPELINE_DEPTH = 16;

export type Action =
  | { readonly kind: 'fill'; readonly endOffset: number }
  | { readonly kind: 'flood'; readonly durationMs: number }
  /** Reads to the end, where it expects every `step`th offset from `offset` on and no other. */
  | { readonly kind: 'read'; readonly offset: number; readonly step: number };

export interface Job {
  readonly id: number;
  readonly topic: string;
  readonly shape: Shape;
  /** The leaders' addresses, by partition. */
  readonly leaders: readonly string[];
  readonly action: Action;
}

async function act(place: Place, action: Action): Promise<number> {
  if (action.kind === 'read') {
    const endOffset = await listOffset(place);
    await readRange(place, action.offset, endOffset, action.step);
    return endOffset;
  }
  const startMs = performance.now();
  await appendOnceLed(place, 0);
  return appendWhile(place, place.shape.recordsPerBatch, PIPELINE_DEPTH, (nextOffset) =>
    action.kind === 'fill' ? nextOffset < action.endOffset : performance.now() - startMs < action.durationMs,
  );
}

for await (const line of createInterface({ input: process.stdin })) {
  const { id, topic, shape, leaders, action } = JSON.parse(line) as Job;
  const endOffsets = await Promise.all(
    leaders.map(async (address, partition) => {
      const connection = await connect(address);
      const endOffset = await act({ connection, topic, partition, shape }, action);
      connection.close();
      return endOffset;
    }),
  );
  console.log(`done ${id} ${JSON.stringify(endOffsets)}`);
}
