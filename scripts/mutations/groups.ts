import { COORDINATOR } from './files.ts';
import { fault, rule } from './mutation.ts';

const DECISIONS = 'test/sim/groups/decisions.test.ts';
const FAILOVER = 'test/sim/groups/failover.test.ts';
const WORKERS = 'test/sim/groups/workers.test.ts';

const IS_COMMITTED = 'leadership.isStored(endOffset, true)';
const WAIT_ERROR = 'leadership.hasEnded ? ErrorCode.NOT_COORDINATOR : ErrorCode.COORDINATOR_NOT_AVAILABLE';

export const GROUPS = [
  rule(
    'Answer from what is committed',
    fault(
      'acknowledges a commit at once',
      [FAILOVER, 'until the followers have it'],
      [COORDINATOR.shard, IS_COMMITTED, 'true'],
    ),
    fault(
      'reads from an inherited tail',
      [FAILOVER, 'a tail that is not yet committed'],
      [
        COORDINATOR.shard,
        IS_COMMITTED,
        `${IS_COMMITTED} || leadership.log.lastBatchEpoch !== leadership.log.latestEpoch`,
      ],
    ),
    fault(
      'alone, answers for a group in its uncommitted tail',
      [FAILOVER, 'a lone new coordinator'],
      [COORDINATOR.shard, '!this.#uncommitted.has(groupId, reflection)', 'true'],
    ),
    fault(
      'answers while it loads',
      [FAILOVER, 'slow to load'],
      [
        COORDINATOR.shard,
        'const table = new GroupTable();',
        'const table = (this.#table = new GroupTable());',
      ],
    ),
  ),
  rule(
    'Whole decisions',
    fault(
      'splits a commit over batches',
      [DECISIONS, 'a failover keeps all'],
      [COORDINATOR.shard, 'batchBytes = Infinity', 'batchBytes = SWEEP_BATCH_BYTES'],
    ),
  ),
  rule(
    'Retriable refusals',
    fault(
      'a deposed coordinator does not say so',
      [FAILOVER, 'while the leadership is lost'],
      [COORDINATOR.shard, WAIT_ERROR, 'ErrorCode.COORDINATOR_NOT_AVAILABLE'],
    ),
    fault(
      'passes on the error of a timeout',
      [FAILOVER, 'a commit that times out'],
      [COORDINATOR.shard, WAIT_ERROR, 'errorCode'],
    ),
    fault(
      'stores a commit below the minimum ISR',
      [FAILOVER, 'with too few replicas'],
      [COORDINATOR.commitHandler, 'groups.shardOf(groupId)?.acceptsWrites === false', 'false'],
    ),
  ),
  rule(
    'Current members only',
    fault(
      'takes an older generation',
      [FAILOVER, 'a member that wakes'],
      [COORDINATOR.group, 'generationId === this.generationId', 'true'],
    ),
    fault(
      'takes a commit of no generation while there are members',
      [FAILOVER, 'a member that wakes'],
      [COORDINATOR.offsets, "generationId < 0 && group.state === 'Empty'", 'generationId < 0'],
    ),
  ),
  rule(
    'Offsets in use stay',
    fault(
      'expires the offsets of a topic that a member reads',
      [FAILOVER, 'outlast their retention'],
      [COORDINATOR.offsets, 'subscribed?.has(topic) === false &&', ''],
    ),
  ),
  rule(
    'Workers commit by revision',
    fault(
      'takes a stale revision',
      [WORKERS, 'revisions outlive the coordinator'],
      [COORDINATOR.workers, 'isRepeat || isExpected', 'true'],
    ),
    fault(
      'refuses a repeat',
      [WORKERS, 'revisions outlive the coordinator'],
      [COORDINATOR.workers, 'isRepeat || isExpected', 'isExpected'],
    ),
  ),
].flat();
