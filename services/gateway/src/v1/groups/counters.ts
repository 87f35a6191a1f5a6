/** The work that workers do twice, as this gateway has seen it. */
export class WorkerCounters {
  /** Leases that expired with their worker at work, and passed to another poll. */
  lostLeaseCount = 0;
  repeatedRecordCount = 0;
}
