/** Records to and from JSON and text. The gateway and the command line share it, so both store the same bytes. */
export { decodeBase64 } from './base64.ts';
export { parseDocument } from './json/json-document.ts';
export { type JsonKind, JsonScanner, JsonSyntaxError } from './json/json-scanner.ts';
export { hasUtf8Mark, isJson, isJsonContainer, locate } from './json/json-text.ts';
export { JsonWriter } from './json/json-writer.ts';
export { MAX_HEADERS_PER_RECORD, MAX_JSON_DEPTH, MAX_RECORD_BYTES } from './limits.ts';
export * from './line-parser.ts';
export { quote } from './quote.ts';
export * from './record-parser.ts';
export * from './record-writer.ts';
export * from './time.ts';
export * from './topic-rules.ts';
export { JSON_TYPE, typeIn } from './type-header.ts';
