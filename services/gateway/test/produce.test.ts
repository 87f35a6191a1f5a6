import { KafkaError, type SendOutcome } from '@highwater/client';
import { rulesOf } from '@highwater/record-formats';
import { describe, expect, test } from 'vitest';
import { describeOutcomes } from '../src/v1/produce.ts';
import { post, refusalOf } from './support.ts';

describe('the status of a produce', () => {
  const stored: SendOutcome = { status: 'stored', partition: 1, offset: 7 };
  const lost = (status: 'failed' | 'unknown', code = 'TIMED_OUT', retriable = true): SendOutcome => ({
    status,
    partition: 0,
    error: new KafkaError(code, 'It broke', { retriable }),
  });

  test.each<[SendOutcome[], number, boolean]>([
    [[lost('failed'), lost('failed')], 503, true],
    [[lost('failed', 'BUFFER_FULL')], 429, true],
    [[lost('failed', 'MESSAGE_TOO_LARGE', false)], 413, false],
    [[lost('unknown')], 424, false],
    [[lost('failed'), lost('unknown')], 424, false],
    [[lost('failed'), stored], 424, false],
    [[{ status: 'sent', partition: 1 }, lost('failed')], 424, false],
  ])('invites a retry only if nothing can have been stored (%#)', (outcomes, status, retriable) => {
    expect(refusalOf(() => describeOutcomes(outcomes))).toMatchObject({ status, retriable });
  });

  test('424 tells what became of each record', () => {
    expect(refusalOf(() => describeOutcomes([stored, lost('failed'), lost('unknown')])).records).toEqual([
      stored,
      { status: 'failed', partition: 0, code: 'TIMED_OUT' },
      { status: 'unknown', partition: 0, code: 'TIMED_OUT' },
    ]);
  });
});

describe("a topic's rules", () => {
  const NOW_MS = 1_700_000_000_000;
  const check = (record: object, config: Record<string, string>) => {
    const entries = Object.entries(config).map(([name, value]) => ({
      name,
      value,
      source: 'topic' as const,
    }));
    const rules = rulesOf({ name: 't', id: '', isInternal: false, partitions: Array(2) }, entries);
    return post(JSON.stringify({ value: 'v', ...record })).findRefusal(rules, NOW_MS)?.code;
  };
  const window = { 'message.timestamp.before.max.ms': '100', 'message.timestamp.after.max.ms': '200' };

  test.each([
    [{ partition: 1 }, {}, undefined],
    [{ partition: 2 }, {}, 'unknown_partition'],
    [{}, { 'cleanup.policy': 'compact,delete' }, 'key_required'],
    [{ key: '' }, { 'cleanup.policy': 'compact' }, undefined],
    [{ timestamp: NOW_MS - 101 }, window, 'invalid_timestamp'],
    [{ timestamp: NOW_MS - 100 }, window, undefined],
    [{ timestamp: NOW_MS + 200 }, window, undefined],
    [{ timestamp: NOW_MS + 201 }, window, 'invalid_timestamp'],
    [{ timestamp: NOW_MS + 201 }, { ...window, 'message.timestamp.type': 'LogAppendTime' }, undefined],
    [{}, { 'max.message.bytes': '69' }, undefined],
    [{}, { 'max.message.bytes': '68' }, 'record_too_large'],
  ])('%j under %j: %s', (record, config, code) => {
    expect(check(record, config)).toBe(code);
  });
});
