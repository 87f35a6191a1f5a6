/** The JSON form of records, for the command line, which must store the same bytes. Nothing here loads a server. */
export { hasUtf8Mark } from '../http/text-encoding.ts';
export { JsonScanner, JsonSyntaxError } from '../json/json-scanner.ts';
export { locate } from '../json/json-text.ts';
export { JsonWriter } from '../json/json-writer.ts';
export { MAX_RECORD_BYTES } from '../limits.ts';
export { Problem, quote } from '../problem.ts';
export { parseFrom } from '../read/read-start.ts';
export { copyWriter } from './page-writer.ts';
export { RecordError, RecordParser } from './record-parser.ts';
export { describeMissingPartition, findBreach, rulesOf, type TopicRules } from './topic-rules.ts';
export { JSON_TYPE } from './type-header.ts';
