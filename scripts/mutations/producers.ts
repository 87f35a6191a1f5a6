import { BROKER, CONTROLLER, LOG, METADATA } from './files.ts';
import { fault, rule } from './mutation.ts';

export const PRODUCERS = [
  rule(
    'Five batches',
    fault(
      'remembers four',
      ['producers', 'five resent batches'],
      [LOG.producers, 'BATCHES_PER_LEADER_EPOCH = 5', 'BATCHES_PER_LEADER_EPOCH = 4'],
    ),
    fault(
      'remembers four for the next leader',
      ['producers', 'each of five committed batches'],
      [LOG.producers, 'BATCHES_PER_LEADER_EPOCH = 5', 'BATCHES_PER_LEADER_EPOCH = 4'],
    ),
    fault(
      "forgets an earlier leader's batches",
      ['producers', 'still known after many more'],
      [LOG.producers, 'REMEMBERED_LEADER_EPOCHS = 3', 'REMEMBERED_LEADER_EPOCHS = 1'],
    ),
    fault(
      'acknowledges a duplicate at once',
      ['producers', 'five resent batches'],
      [BROKER.produce, '|| leadership.isStored(', "|| result.kind === 'duplicate' || leadership.isStored("],
    ),
    fault(
      'takes a gap in the sequence',
      ['producers', 'a gap in the sequence'],
      [LOG.producers, 'sequence === expected ?', 'sequence >= expected ?'],
    ),
    fault(
      'takes an older producer epoch',
      ['producers', 'a gap in the sequence'],
      [LOG.producers, 'epoch < producer.epoch', 'false'],
    ),
  ),
  rule(
    'Producers live in the log',
    fault(
      'a follower keeps none',
      ['producers', 'recognised by the next leader'],
      [LOG.appender, '? result : NO_ROOM', '? (this.#state.producers.expire(Infinity), result) : NO_ROOM'],
    ),
    fault(
      'a restart forgets them',
      ['producers', 'after every broker has restarted'],
      [LOG.recovery, 'state.producers = new Producers(checkpoint.producers);', ''],
    ),
    fault(
      'recovery does not replay them',
      ['producers', 'nothing but the segments is left'],
      [
        LOG.recovery,
        'state.track(buffer, at, previousEndOffset, nowMs);',
        'state.track(buffer, at, previousEndOffset, nowMs); state.producers.expire(Infinity);',
      ],
    ),
    fault(
      'they expire with their records',
      ['producers', 'a producer outlives its records'],
      [LOG.diskLog, 'nowMs - this.#environment.producerIdExpirationMs', 'nowMs - this.#config.retentionMs'],
    ),
  ),
  rule(
    'Start at zero',
    fault(
      'takes any first sequence',
      ['producers', 'a second batch cannot overtake'],
      [BROKER.produce, '!mayBeFirst(leadership, batch)', 'false'],
    ),
  ),
  rule(
    'Unique producer ids',
    fault(
      'a broker gives one id twice',
      ['producers', 'first batch is taken for another'],
      [BROKER.requests, 'return this.#producerIds.next++;', 'return this.#producerIds.next;'],
    ),
    fault(
      'a restored store counts from the start',
      ['producers', 'first batch is taken for another'],
      [METADATA.state, 'nextProducerId: cluster.nextProducerId,', 'nextProducerId: 0,'],
      [CONTROLLER.producerIds, '/ BLOCK_SIZE - 1, nowMs)', '/ BLOCK_SIZE - 1, 0)'],
    ),
  ),
  rule(
    'Counters outlast a rollback',
    fault(
      'producer ids rest on the stored counter alone',
      ['producers', 'only a dead broker knows of'],
      [CONTROLLER.producerIds, '/ BLOCK_SIZE - 1, nowMs)', '/ BLOCK_SIZE - 1, 0)'],
    ),
    fault(
      'broker epochs rest on the stored counter alone',
      ['producers', 'only a dead broker knows of'],
      [CONTROLLER.membership, 'nextUnique(cluster.lastBrokerEpoch, nowMs)', 'cluster.lastBrokerEpoch + 1'],
    ),
  ),
].flat();
