import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { eventually } from '../../test/support/helpers.ts';
import type { Kind } from './crowd.ts';
import { singleShape } from './records.ts';
import { append, appendOnceLed, connect, inLanes, patience, range, readRange } from './wire.ts';

const LANES = 32;
const RECORDS_EACH = 5;

/** Set-up ends when every partition of a new topic holds a record. The work appends more, and reads all back. */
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
    return {
      async work() {
        for (let offset = 1; offset <= RECORDS_EACH; offset++)
          await inLanes(places, LANES, (place) => append(place, offset));
        await inLanes(places, LANES, (place) => readRange(place, 0, RECORDS_EACH + 1));
      },
      async disband() {
        connection.close();
        await admin.deleteTopic(topic);
        // The folders go in the background, and the next run must not pay for that.
        await eventually(() => readdirSync(join(broker.dataDir, 'partitions')).length === 0, patience);
      },
    };
  },
};
