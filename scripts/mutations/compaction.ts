import { fault, rule, UNIT_TESTS } from './mutation.ts';

export const COMPACTION = [
  rule(
    'Compact only what is committed',
    fault(
      'compacts above the high watermark',
      ['compaction', 'a value outlives a successor'],
      ['planCleaning', 'facts.nextOffset > stableOffset', 'false'],
    ),
  ),
  rule(
    'Producers outlast compaction',
    fault(
      "drops the header of a producer's emptied batch",
      [UNIT_TESTS.compaction, 'learns every epoch and producer'],
      ['Cleaner', 'this.#producerOffsets.has(firstOffset)', 'false'],
    ),
  ),
  rule(
    'Tombstones wait for every replica',
    fault(
      'waits only for the ISR',
      ['compaction', 'waits for a replica that is down'],
      ['raiseTombstoneHorizon', 'state.replicas', 'state.isr'],
    ),
    fault(
      'goes by the timer alone',
      ['compaction', 'has it but cannot compact'],
      ['CleanerProgress', 'Math.min(this.tombstoneHorizon, maxOffset)', 'maxOffset'],
    ),
  ),
].flat();
