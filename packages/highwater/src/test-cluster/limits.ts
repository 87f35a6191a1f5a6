/** How long a broker may take to leave the cluster, or to be in sync again. */
export const SETTLE_TIMEOUT_MS = 60_000;
/** How long the cluster's process may take over a request, starting included, before it is taken for stuck and ended. */
export const REPLY_TIMEOUT_MS = 90_000;
