export const MIB = 1024 * 1024;

/** Holds even for a topic whose `max.message.bytes` is higher. */
export const MAX_RECORD_BYTES = 32 * MIB;
export const MAX_HEADERS_PER_RECORD = 1_000;
export const MAX_JSON_DEPTH = 512;
