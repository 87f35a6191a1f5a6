import { describe, expect, it } from 'vitest';
import { checkHistory, describeAnomalies, History } from './index.ts';

/** "a@0 b@1" as records. */
const records = (text) =>
  text
    .split(' ')
    .filter(Boolean)
    .map((word) => ({ value: word.split('@')[0], offset: Number(word.split('@')[1]) }));

/** A history of one partition. Unless times are given, all sends are concurrent and each has its own producer. */
class Script extends History {
  acked(text, { beganMs = 0, atMs = 100, partition = 'p', ...request } = {}) {
    for (const { value, offset } of records(text)) {
      this.beginSend({ producer: value, partition, value, ...request }, beganMs);
      this.endSend(value, { type: 'ok', partition, offset, atMs });
    }
    return this;
  }
  ended(value, type, { beganMs = 0, ...request } = {}) {
    this.beginSend({ producer: value, partition: 'p', value, ...request }, beganMs);
    this.endSend(value, { type });
    return this;
  }
  polled(...polls) {
    for (const text of polls) this.poll('consumer', 'p', records(text));
    return this;
  }
  latest(offset, startedAtMs, endedAtMs, client = undefined) {
    return this.call('endOffset', 'p', { offset, startedAtMs, endedAtMs, client });
  }
  final(text, partition = 'p') {
    return this.call('finalRead', partition, records(text));
  }
  /** The transaction asks to commit, and is told `outcome`. */
  commit(name, outcome = 'committed') {
    return this.call('requestCommit', name).call('endTransaction', name, outcome);
  }
  /** A committed transaction of the loop, with one output in partition `out`. */
  output(text, input) {
    return this.acked(text, { partition: 'out', transaction: text, input }).commit(text);
  }
  call(method, ...args) {
    this[method](...args);
    return this;
  }
}

const run = () => new Script();
const abc = 'a@0 b@1 c@2';
/** Transaction `t` has stored `a` in partition `p`, and `b` in `q`. */
const written = () =>
  run().acked('a@0', { transaction: 't' }).acked('b@0', { transaction: 't', partition: 'q' });
const looped = () => run().acked('a@0 b@1').final('a@0 b@1').call('requireOutputs', 'p');
const typesIn = (history, minAcks = 0) =>
  checkHistory(history, { minAcks }).anomalies.map(({ type }) => type);

describe('catches', () => {
  it.each([
    ['inconsistent-offsets', run().acked('a@0 b@0').final('b@0').call('allowRemoval', 'p', 1)],
    ['duplicate', run().acked('a@0').final('a@0 a@1')],
    ['duplicate', run().acked('a@0').final('a@1')],
    ['lost-write', run().acked(abc).final('a@0 c@2')],
    ['lost-write', run().acked(abc).final('c@2').call('allowRemoval', 'p', 1)],
    ['unseen', run().acked(abc).final('a@0 b@1')],
    ['G1a', run().ended('a', 'failed').polled('a@0').final('a@0')],
    ['poll-skip', run().acked(abc).polled('a@0', 'c@2').final(abc)],
    ['poll-skip', run().acked(abc).call('seek', 'consumer', 'p', 0).polled('b@1').final(abc)],
    ['int-poll-skip', run().acked(abc).polled('a@0 c@2').final(abc)],
    ['nonmonotonic-poll', run().acked(abc).polled('a@0 b@1', 'b@1 c@2').final(abc)],
    ['int-nonmonotonic-poll', run().acked(abc).polled('b@1 a@0').final(abc)],
    ['int-nonmonotonic-poll', run().acked(abc).final('a@0 c@2 b@1')],
    ['nonmonotonic-send', run().acked('b@1 a@0', { producer: 'one' }).final('a@0 b@1')],
    [
      'nonmonotonic-send',
      run().ended('b', 'unknown', { producer: 'one' }).acked('a@0', { producer: 'one' }).final('a@0 b@1'),
    ],
    ['int-nonmonotonic-send', run().acked('b@1 a@0', { producer: 'one', operation: 7 }).final('a@0 b@1')],
    ['unsent-value', run().final('a@0')],
    ['unsent-value', run().ended('a', 'unknown').final('').final('a@0', 'other')],
    [
      'changed-bytes',
      run()
        .acked('a@0', { content: 'x' })
        .call('finalRead', 'p', [{ offset: 0, value: 'a', content: 'y' }]),
    ],
    ['vanished', run().ended('a', 'unknown').polled('a@0').final('')],
    ['vanished', run().acked('a@0').polled('a@0').final('')],
    ['real-time-order', run().acked('b@1').acked('a@0', { beganMs: 101, atMs: 102 }).final('a@0 b@1')],
    ['real-time-order', run().acked('b@1').ended('a', 'unknown', { beganMs: 101 }).final('a@0 b@1')],
    ['end-offset-regressed', run().latest(10, 0, 1).latest(9, 2, 3).final('')],
    ['end-offset-regressed', run().acked('a@0').latest(0, 101, 102, 'a').final('a@0')],
    ['aborted-read', written().call('endTransaction', 't', 'aborted').polled('a@0').final('').final('', 'q')],
    ['aborted-read', written().commit('t', 'aborted').final('a@0').final('', 'q')],
    ['aborted-read', written().final('a@0').final('', 'q')],
    ['read-before-commit', written().polled('a@0').commit('t').final('a@0').final('b@0', 'q')],
    [
      'read-before-commit',
      run().commit('s').acked('a@0', { transaction: 't' }).polled('a@0').commit('t', 'unknown').final('a@0'),
    ],
    ['lost-commit', written().commit('t').final('a@0').final('', 'q')],
    ['lost-commit', run().ended('a', 'unknown', { transaction: 't' }).commit('t').final('')],
    ['torn-transaction', written().commit('t', 'unknown').final('').final('b@0', 'q')],
    [
      'torn-transaction',
      run().acked('a@0', { transaction: 't' }).commit('t', 'unknown').polled('a@0').final(''),
    ],
    [
      'poll-skip',
      written()
        .commit('t')
        .acked('c@2')
        .call('seek', 'consumer', 'p', 0)
        .polled('c@2')
        .final('a@0 c@2')
        .final('b@0', 'q'),
    ],
    ['missing-output', looped().output('x@0', 'a').final('x@0', 'out')],
    [
      'missing-output',
      looped()
        .output('x@0', 'a')
        .acked('y@2', { partition: 'out', transaction: 't', input: 'b' })
        .final('x@0', 'out'),
    ],
    [
      'double-output',
      looped().output('x@0', 'a').output('y@2', 'b').output('z@4', 'a').final('x@0 y@2 z@4', 'out'),
    ],
    ['no-final-read', run().acked('a@0')],
  ])('%s (case %#)', (type, history) => {
    expect(typesIn(history)).toEqual([type]);
  });

  it('too-few-acks', () => {
    const history = run().acked(abc).ended('d', 'unknown').final(abc);
    expect(typesIn(history, 3)).toEqual([]);
    expect(typesIn(history, 4)).toEqual(['too-few-acks']);
  });

  it('an acknowledged record that was overwritten', () => {
    expect(typesIn(run().acked('a@0 b@0').final('b@0'))).toEqual(['inconsistent-offsets', 'lost-write']);
  });
});

describe('accepts', () => {
  it.each([
    ['gaps in the offsets', run().acked('a@0 b@5 c@9').polled('a@0 b@5', 'c@9').final('a@0 b@5 c@9')],
    ['unknown sends, stored or not', run().ended('a', 'unknown').ended('b', 'unknown').final('b@0')],
    ['a failed send that left no trace', run().ended('a', 'failed').final('')],
    ['a seek back', run().acked(abc).polled(abc).call('seek', 'consumer', 'p', 1).polled('b@1').final(abc)],
    ['a first poll in the middle', run().acked(abc).polled('c@2').final(abc)],
    ['removed records', run().acked(abc).polled('a@0', 'c@2').call('allowRemoval', 'p', 2).final('c@2')],
    [
      'a send begun at the time of an ack',
      run().acked('b@1').acked('a@0', { beganMs: 100 }).final('a@0 b@1'),
    ],
    [
      'a stale answer to another client',
      run().acked('a@0').latest(1, 0, 1, 'x').latest(0, 101, 102, 'y').final('a@0'),
    ],
    ['overlapping reads of the latest offset', run().latest(10, 0, 5).latest(9, 4, 6).final('')],
    [
      'a whole transaction of unknown outcome',
      written().commit('t', 'unknown').polled('a@0').final('a@0').final('b@0', 'q'),
    ],
    ['an absent transaction of unknown outcome', written().commit('t', 'unknown').final('').final('', 'q')],
    [
      'a reader that passes over aborted records',
      written().acked('c@2').call('seek', 'consumer', 'p', 0).polled('c@2').final('c@2').final('', 'q'),
    ],
    [
      'interleaved transactions',
      run()
        .acked('a@0 c@2', { transaction: 's' })
        .acked('b@1', { transaction: 't' })
        .commit('t')
        .commit('s')
        .polled(abc)
        .final(abc),
    ],
    [
      'a transaction that retention has cut',
      written().commit('t').call('allowRemoval', 'p', 1).final('').final('b@0', 'q'),
    ],
    [
      'an output that was aborted and sent again',
      looped()
        .acked('x@0', { partition: 'out', transaction: 't', input: 'a' })
        .output('y@2', 'a')
        .output('z@4', 'b')
        .final('y@2 z@4', 'out'),
    ],
    [
      'a recreated topic, with a retry that reached both logs',
      run()
        .acked('a@0')
        .ended('b', 'unknown', { partition: undefined })
        .polled('a@0 b@1')
        .call('allowDeletion', 'p')
        .final('b@0', 'new'),
    ],
  ])('%s', (_, history) => {
    expect(typesIn(history)).toEqual([]);
  });
});

it('counts what happened', () => {
  const history = run().acked(abc).ended('d', 'failed').ended('e', 'unknown').polled('a@0 b@1').final(abc);
  expect(checkHistory(history, { minAcks: 1 })).toEqual({
    anomalies: [],
    sends: { ok: 3, failed: 1, unknown: 1 },
    polled: 2,
    committed: new Set(),
  });
});

it('learns from the readers whether a transaction of unknown outcome has committed', () => {
  const history = written().commit('t', 'unknown').acked('c@2', { transaction: 'u' }).commit('u', 'unknown');
  const { committed } = checkHistory(history.final('a@0').final('b@0', 'q'), { minAcks: 0 });
  expect([...committed]).toEqual(['t']);
});

it('refuses a history that it could not judge', () => {
  expect(() => run().acked('a@0 a@1')).toThrow('not unique');
  expect(() => run().endSend('a', { type: 'failed' })).toThrow('never began');
  expect(() => run().acked('a@0').endSend('a', { type: 'failed' })).toThrow('already ended');
  expect(() => written().endTransaction('t', 'committed')).toThrow('never asked');
  expect(() => written().commit('t').commit('t', 'aborted')).toThrow('already ended');
});

it('describes many anomalies in a few lines', () => {
  const many = Array.from({ length: 100 }, (_, offset) => `v${offset}@${offset}`).join(' ');
  const lines = describeAnomalies(checkHistory(run().acked(many).final(''), { minAcks: 0 }).anomalies).split(
    '\n',
  );
  expect(lines.slice(0, 2)).toEqual(['unseen (100)', '  p: v0 was acknowledged at offset 0 and never read']);
  expect(lines).toHaveLength(6);
});
