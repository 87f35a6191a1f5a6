import { BROKER, CONTROLLER, UNIT_TESTS } from './files.ts';
import { type Edit, fault, rule } from './mutation.ts';

const NO_EPOCH_CHECK: Edit = [
  CONTROLLER.isr,
  'partition.leaderEpoch !== leaderEpoch || partition.partitionEpoch !== partitionEpoch',
  'false',
];

export const ISR = [
  rule(
    'Compare and set',
    fault(
      "takes a deposed leader's proposal",
      ['isr', 'a leader that wakes up deposed'],
      [CONTROLLER.isr, 'partition?.leader !== sender.brokerId', 'false'],
      NO_EPOCH_CHECK,
    ),
    fault(
      'takes a proposal for an earlier state',
      ['isr', 'a delayed copy of an old proposal'],
      NO_EPOCH_CHECK,
    ),
    fault(
      'has two proposals out',
      [UNIT_TESTS.tracker, 'there is one proposal at a time'],
      [BROKER.tracker, 'if (this.#proposal !== undefined) return undefined;', ''],
      [BROKER.tracker, 'this.#proposal !== undefined || isr.includes(brokerId)', 'isr.includes(brokerId)'],
    ),
  ),
  rule(
    'Larger set',
    fault(
      'counts a removal once it is proposed',
      ['isr', 'a removal counts only once it is confirmed'],
      [
        BROKER.tracker,
        'this.#state.isr.includes(id) ||',
        '(this.#proposal === undefined && this.#state.isr.includes(id)) ||',
      ],
    ),
    fault(
      'counts an addition only once it is confirmed',
      ['isr', 'an addition counts before'],
      [BROKER.tracker, 'this.#proposal?.isr.some(({ brokerId }) => brokerId === id) === true', 'false'],
    ),
  ),
  rule(
    'Lag is time',
    fault(
      'counts only a follower that is level as caught up',
      ['isr', 'always one fetch behind stays'],
      [BROKER.tracker, 'else if (hasReachedGoal)', 'else if (false)'],
    ),
    fault(
      'gives a member one fetch to catch up',
      [UNIT_TESTS.tracker, 'several fetches behind stays'],
      [BROKER.tracker, 'hasReachedGoal || !isr.includes(brokerId)', 'true'],
    ),
    fault(
      'evicts by a count of records',
      ['isr', 'a burst evicts nobody'],
      [
        BROKER.tracker,
        'follower.logEndOffset === leaderEndOffset || this.#keepsUp(follower, nowMs)',
        'leaderEndOffset - (follower.logEndOffset ?? 0) < 4000',
      ],
    ),
    fault(
      'counts any fetch as catching up',
      ['isr', 'a slow follower leaves'],
      [BROKER.tracker, 'if (fetchOffset >= leaderEndOffset)', 'if (true)'],
    ),
    fault(
      'waits twice the limit',
      ['isr', 'a stuck follower leaves'],
      [BROKER.tracker, '<= this.#options.maxLagMs', '<= 2 * this.#options.maxLagMs'],
    ),
    fault(
      'evicts a silent follower that lacks nothing',
      ['isr', 'on an idle partition'],
      [BROKER.tracker, 'follower.logEndOffset === leaderEndOffset ||', ''],
    ),
  ),
  rule(
    'Complete to join',
    fault(
      "ignores the epoch's start",
      ['isr', 'lagging high watermark is not enough'],
      [BROKER.tracker, 'Math.max(highWatermark, this.#options.epochStartOffset)', 'highWatermark'],
    ),
    fault(
      'ignores the high watermark',
      ['isr', 'a new replica holds up no write'],
      [
        BROKER.tracker,
        'Math.max(highWatermark, this.#options.epochStartOffset)',
        'this.#options.epochStartOffset',
      ],
    ),
  ),
  rule(
    'Current process only',
    fault(
      'the controller ignores broker epochs',
      ['isr', 'does not admit its successor'],
      [CONTROLLER.isr, 'broker?.brokerEpoch === brokerEpoch &&', ''],
    ),
    fault(
      'the controller admits a fenced broker',
      ['isr', 'fenced meanwhile'],
      [CONTROLLER.isr, '&& !broker.fenced', ''],
      [
        CONTROLLER.nextPartition,
        'isActive(outlook, id) && id !==',
        '(wish.isr !== undefined || isActive(outlook, id)) && id !==',
      ],
    ),
    fault(
      'the leader proposes any process',
      [UNIT_TESTS.tracker, 'needs an unfenced broker'],
      [BROKER.tracker, 'if (!this.#isEligible(brokerId, follower)) return undefined;', ''],
    ),
  ),
  rule(
    'Resting partitions',
    fault(
      'a partition never rests',
      ['sessions', 'are in no request'],
      [BROKER.sessions, 'else if (this.#isLevel(standing, read, leadership))', 'else if (false)'],
    ),
    fault(
      'an append does not end the rest',
      ['sessions', 'as soon as they get a record'],
      [BROKER.sessions, 'leadership.appendWatchers.add(wake);', ''],
    ),
    fault(
      'a rest counts as time behind',
      ['sessions', 'count as caught up'],
      [BROKER.sessions, 'tracker.noteCaughtUp(', 'Array.of('],
    ),
    fault(
      'a later log start does not end the rest',
      ['sessions', 'log starts later'],
      [BROKER.sessions, 'told.logStartOffset === log.logStartOffset &&', ''],
    ),
  ),
].flat();
