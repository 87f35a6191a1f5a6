/** The bounds of groups. docs/reference/limits.md lists them. */

export const MAX_GROUP_NAME_CHARS = 255;
export const MAX_POLL_TOPICS = 100;

export const DEFAULT_LEASE_MS = 30_000;
export const MIN_LEASE_MS = 100;
export const MAX_LEASE_MS = 3_600_000;
/** What a poll with no `limit` gets until the group's pace is known. */
export const FIRST_BATCH_RECORDS = 100;
/** How long partitions are set aside for a poll that has yet to read them, in case its gateway dies. */
export const RESERVATION_MS = 6_000;
/** How long Kafka-protocol members stay locked out after the last call, if no lease lasts longer. */
export const IDLE_HOLD_MS = 10_000;
/** A waiting poll looks again this often even if nothing wakes it, and so renews its hold and its entry among the waiters. */
export const RECHECK_MS = 3_000;
/** An unused group's leases and delivery counts are forgotten after this. Its offsets are not. */
export const STATE_TTL_MS = 24 * 3_600_000;

/** Further polls still wait, but no share is kept for them. */
export const MAX_WAITERS = 1_000;
/** Once this many later leases have ended with no acknowledgement, a receipt counts as lost and gets 409. */
export const MAX_UNACKNOWLEDGED_LEASES = 256;
export const MAX_COUNTED_PARTITIONS = 10_000;
export const MAX_REMEMBERED_TOPICS = 1_000;

export const DEFAULT_LISTED_GROUPS = 100;
export const MAX_LISTED_GROUPS = 1_000;

/** How long a list waits for a coordinator that is offline, which is enough for most failovers. */
export const LIST_PATIENCE_MS = 2_000;
