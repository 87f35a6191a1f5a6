import type { Kind } from './crowd.ts';
import { singleShape } from './records.ts';
import { append, appendOnceLed, connect, inLanes, range, readRange } from './wire.ts';

const LANES = 32;
const RECORDS_EACH = 5;

/** Set-up ends when every partition of a new topic holds a record. The work appends more, and reads them back. */
export const partitions: Kind = {
  async gather({ admin, broker }, partitionCount, topic) {
    const connection = await connect(broker.address);
    await admin.createTopic({ name: topic, partitions: partitionCount, replicationFactor: 1 });
    const places = range(partitionCount).map((partition) => ({
      connection,
      topic,
      partition,
      shape: singleShape,
    }));
    await inLanes(places, LANES, (place) => appendOnceLed(place, 0));
    let endOffset = 1;
    return {
      async work() {
        const firstOffset = endOffset;
        for (; endOffset < firstOffset + RECORDS_EACH; endOffset++)
          await inLanes(places, LANES, (place) => append(place, endOffset));
        await inLanes(places, LANES, (place) => readRange(place, firstOffset, endOffset));
      },
    };
  },
};
