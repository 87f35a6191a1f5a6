import { expectedBytesOf, JsonWriter, type ReadFormat, recordWriter } from '@highwater/record-formats';
import type { Batch } from './poll.ts';

/** Writes the answer to a poll: the records, and then the members of `rest`. */
export function writeBatch(pages: Batch['pages'], format: ReadFormat, rest: object): Buffer {
  const closing = Buffer.from(`],${JSON.stringify(rest).slice(1)}`);
  const out = new JsonWriter(
    pages.reduce((sum, { topic, records }) => sum + expectedBytesOf(topic, records), closing.length + 16),
  );
  out.ascii('{"records":[');
  let separator = '';
  for (const { topic, records, deliveryCountAt } of pages) {
    const writeRecord = recordWriter(out, topic, format, (offset) => {
      out.ascii(',"deliveryCount":');
      out.integer(deliveryCountAt(offset));
    });
    for (const record of records) {
      out.ascii(separator);
      writeRecord(record);
      separator = ',';
    }
  }
  out.raw(closing);
  return out.finish();
}
