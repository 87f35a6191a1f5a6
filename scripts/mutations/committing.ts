import { BROKER, METADATA, UNIT_TESTS } from './files.ts';
import { fault, rule } from './mutation.ts';

export const COMMITTING = [
  rule(
    'Slowest member',
    fault(
      'counts what was sent to a follower',
      ['commit', 'was sent to a follower and never arrived'],
      [BROKER.tracker, 'follower.logEndOffset = fetchOffset;', 'follower.logEndOffset = leaderEndOffset;'],
    ),
    fault(
      'takes a member that has not fetched to be level',
      ['commit', 'a new leader commits nothing'],
      [BROKER.tracker, 'follower.logEndOffset ?? 0', 'follower.logEndOffset ?? Infinity'],
    ),
    fault(
      'lets the high watermark fall',
      ['commit', 'below it, acks=all is refused'],
      [BROKER.leadership, 'offset <= log.highWatermark', 'offset === log.highWatermark'],
    ),
    fault(
      'does not wait for an outsider that keeps up',
      [UNIT_TESTS.tracker, 'waits for an outsider that keeps up'],
      [BROKER.tracker, 'if (isMember || (', 'if (isMember || (false && '],
    ),
  ),
  rule(
    'Minimum ISR',
    fault(
      'commits below the minimum',
      ['commit', 'below it, acks=all is refused'],
      [BROKER.tracker, 'if (this.isBelowMinIsr) return 0;', ''],
    ),
    fault(
      'appends at acks=all below the minimum',
      ['commit', 'below it, acks=all is refused'],
      [BROKER.produce, 'needsCommit && leadership.tracker.isBelowMinIsr', 'false'],
    ),
    fault(
      'counts a proposed member',
      ['commit', 'only proposed does not make up the number'],
      [
        BROKER.tracker,
        'this.#state.isr.length < this.#minIsr',
        '(this.#proposal ?? this.#state).isr.length < this.#minIsr',
      ],
    ),
    fault(
      'asks for more replicas than there are',
      ['commit', 'capped at the replica count'],
      [
        METADATA.state,
        'Math.min(minInsyncReplicas, replicas.length - addingReplicas.length)',
        'minInsyncReplicas',
      ],
    ),
  ),
  rule(
    'Acks end with the epoch',
    fault(
      'hands waiters on to the next leadership',
      ['commit', 'a deposed leader never acknowledges'],
      [
        BROKER.leadership,
        'this.#settle(ErrorCode.NOT_LEADER_OR_FOLLOWER, () => true);',
        'this.log.waiters = this.ackWaiters;',
      ],
      [
        BROKER.leadership,
        'this.log = log;',
        'this.log = log; this.ackWaiters = log.waiters ?? this.ackWaiters;',
      ],
    ),
  ),
  rule(
    'Committed reads',
    fault(
      'shows consumers the whole log',
      ['commit', 'waits, and is not reset'],
      [BROKER.read, 'this.#follower ? log.logEndOffset : log.highWatermark', 'log.logEndOffset'],
    ),
    fault(
      'calls an offset above the high watermark out of range',
      ['commit', 'waits, and is not reset'],
      [BROKER.read, 'fetchOffset <= log.logEndOffset', 'fetchOffset <= this.#limitOf({ log })'],
    ),
  ),
  rule(
    'No earlier end',
    fault(
      'trusts the high watermark that it inherited',
      ['commit', 'a new leader gives no offset'],
      [BROKER.leadership, 'this.log.highWatermark >= this.epochStartOffset', 'true'],
    ),
    fault(
      'answers that no record has such a timestamp',
      ['commit', 'a new leader gives no offset'],
      [BROKER.listOffsets, 'leadership.hasCommittedEpochStart ? {} : undefined', '{}'],
    ),
  ),
  rule(
    'Arrival order',
    fault(
      'lets later requests overtake one that waits',
      ['order', 'stored in the order sent'],
      [BROKER.produce, 'context.holdLaterRequests()', '() => undefined'],
    ),
    fault(
      'does not check its epoch after waiting',
      ['order', 'deposed while it is validated'],
      [BROKER.produce, 'leadership.hasEnded || leadership.isCutOff', 'false'],
    ),
  ),
  rule(
    'Back-pressure',
    fault(
      'appends all that is pipelined',
      ['order', 'outruns replication'],
      [
        'packages/protocol/src/server/server-connection.ts',
        'this.#window.hasRoom(this.#host.clock.monotonicMs())',
        'true',
      ],
    ),
    fault(
      'counts the wait behind earlier requests',
      ['order', 'does not count its wait'],
      [BROKER.produce, '(context.firstInLineSinceMs ?? Infinity)', '-Infinity'],
    ),
  ),
  rule(
    'Three acks levels',
    fault(
      'hides an error at acks=0',
      ['commit', 'acks=0 stores without an answer'],
      [BROKER.produceHandler, '? CLOSE_CONNECTION : NO_RESPONSE', '? NO_RESPONSE : NO_RESPONSE'],
    ),
    fault(
      'treats acks=1 as all',
      ['commit', 'acks=1 waits for the leader alone'],
      [BROKER.produce, 'needsCommit = this.#terms.acks === -1', 'needsCommit = true'],
    ),
    fault(
      'treats acks=all as 1',
      ['commit', 'acks=all waits for the whole ISR'],
      [BROKER.produce, 'needsCommit = this.#terms.acks === -1', 'needsCommit = false'],
    ),
  ),
].flat();
