export const MIB = 1024 * 1024;

/** A larger record is refused, even for a topic whose `max.message.bytes` is higher. */
export const MAX_RECORD_BYTES = 32 * MIB;
/** A record with more is refused, over HTTP with 400. */
export const MAX_HEADERS_PER_RECORD = 1_000;
/** Deeper input is refused, over HTTP with 400, and a deeper stored value reads as a string. */
export const MAX_JSON_DEPTH = 512;
