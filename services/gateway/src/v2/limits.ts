/** The bounds and times of the REST Proxy interface. docs/reference/limits.md lists the bounds. */
import { MIB } from '../limits.ts';

/** Keys, values and headers in one poll. */
export const DEFAULT_POLL_BYTES = 8 * MIB;
/** Until an instance's pace is known. It is Kafka's default for `max.poll.records`. */
export const FIRST_POLL_RECORDS = 500;
/** The same after an instance has expired at work. These end before an expiry even if each takes 15 s. */
export const CAUTIOUS_POLL_RECORDS = 16;
export const MAX_FETCH_MIN_BYTES = 10_000_000;
export const DEFAULT_POLL_WAIT_MS = 1_000;

/** A longer key gets 422. A JSON key is written anew, which takes many times its size in memory. */
export const MAX_JSON_KEY_BYTES = MIB;
export const MAX_NAME_CHARS = 255;
export const MAX_PATTERN_CHARS = 1_000;
/** A further instance gets 42901. */
export const MAX_INSTANCES_PER_GROUP = 1_000;
/** A subscription or assignment with more gets 422. */
export const MAX_TOPICS_PER_INSTANCE = 1_000;
/** A call that would exceed it gets 422. A partition counts once for each instance that reads it. */
export const MAX_PARTITIONS_PER_GROUP = 10_000;

/** This long after its last call an instance is deleted, and its next call gets 40403. */
export const INSTANCE_EXPIRY_MS = 300_000;
/** A group with a batch at work is kept for this long, so that a consumer that comes back late meets smaller ones. */
export const WORKING_GROUP_TTL_MS = 3 * 3_600_000;
/** After its last poll or commit, an instance's share of the partitions is open to those that do poll. */
export const IDLE_MS = 5_000;
/** The same for a partition whose records it has not committed, since moving that one repeats them. */
export const UNCOMMITTED_IDLE_MS = 15_000;
/** After this, a call that began to deliver or commit, and has not finished, is taken to have died. */
export const INSTANCE_LOCK_MS = 7_000;
/** After a call, Kafka's members and /v1's workers are kept out of the group. */
export const GROUP_HOLD_MS = UNCOMMITTED_IDLE_MS;
