import type { ClientConnection } from '@highwater/transport';
import type { Kind } from './crowd.ts';
import { singleShape } from './records.ts';
import { append, appendOnceLed, connect, inLanes, listOffset, type Place, range, readRange } from './wire.ts';

const TOPIC = 'connections';
/** Each lane has a partition to itself, so that it knows the offset of its next record. */
const LANES = 32;
const RECORDS_EACH = 2;

function placeOf(connection: ClientConnection, partition: number): Place {
  return { connection, topic: TOPIC, partition, shape: singleShape };
}

/** Set-up ends when every connection has negotiated versions. In the work, each appends records and reads them. */
export const connections: Kind = {
  async prepare({ admin, broker }) {
    await admin.createTopic({ name: TOPIC, partitions: LANES, replicationFactor: 1 });
    const connection = await connect(broker.address);
    for (const lane of range(LANES)) await appendOnceLed(placeOf(connection, lane), 0);
    connection.close();
  },

  async gather({ broker }, connectionCount) {
    const open: ClientConnection[] = [];
    await inLanes(range(connectionCount), LANES, async () => open.push(await connect(broker.address)));
    return {
      async work() {
        for (let round = 0; round < RECORDS_EACH; round++) {
          await inLanes(open, LANES, async (connection, lane) => {
            const place = placeOf(connection, lane);
            const offset = await listOffset(place);
            await append(place, offset);
            await readRange(place, offset, offset + 1);
          });
        }
      },
    };
  },
};
