/** The most brokers in one process, under `dev` or `startCluster`. */
export const MAX_DEV_BROKERS = 32;
