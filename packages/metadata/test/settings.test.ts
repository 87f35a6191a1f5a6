import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import {
  ALL_TOPIC_SETTINGS as TOPIC,
  checkSettings,
  jitteredSegmentMs,
  resolveTopicConfig,
  setting,
  SettingError,
  topicNameProblem,
} from '../src/index.ts';
import { SEEDED } from './fixtures.ts';

const KINDS = {
  int: setting.int('an.int', 5, 1, ''),
  long: setting.long('a.long', 5, -1, ''),
  boolean: setting.boolean('a.boolean', false, ''),
  choice: setting.choice('a.choice', ['One', 'Two'], ''),
};

describe('parsing', () => {
  test.each([
    ['int', ' +1 ', 1],
    ['int', '2147483647', 2 ** 31 - 1],
    ['long', '0', 0],
    ['long', '-1', Infinity],
    ['long', '9007199254740991', 2 ** 53 - 1],
    ['long', '9223372036854775807', Infinity],
    ['boolean', 'TRUE', true],
    ['boolean', 'False', false],
    ['choice', 'Two', 'Two'],
  ])('the %s %j is %s', (kind, text, value) => {
    expect(KINDS[kind].parse(text)).toBe(value);
  });

  test.each([
    ['int', ['', '0', '2147483648', '1.0', '1e3', '0x10', '1 2', '١']],
    ['long', ['', '-2', '9223372036854775808', 'Infinity', '1_000']],
    ['boolean', ['', '1', 'yes', 'truer']],
    ['choice', ['', 'two', 'One,Two']],
  ])('the %s refuses %j, naming itself and the text', (kind, texts) => {
    for (const text of texts)
      expect(() => KINDS[kind].parse(text)).toThrow(
        new RegExp(`^${KINDS[kind].name} must be .+, not "${text}"$`),
      );
  });

  test('an int or a long takes exactly the numbers in its range', () => {
    const edges = fc.constantFrom(0n, 2n ** 31n, 2n ** 53n, 2n ** 63n, -(2n ** 63n));
    const property = fc.property(edges, fc.bigInt({ min: -3n, max: 3n }), (edge, step) => {
      const value = edge + step;
      const accepts = (kind: string) => {
        try {
          return typeof KINDS[kind].parse(String(value)) === 'number';
        } catch {
          return false;
        }
      };
      expect([accepts('int'), accepts('long')]).toEqual([
        value >= 1n && value < 2n ** 31n,
        value >= -1n && value < 2n ** 63n,
      ]);
    });
    fc.assert(property, SEEDED);
  });

  test('any text gives a value, or a SettingError of one short line', () => {
    const texts = fc.oneof(
      fc.string({ unit: 'binary', maxLength: 2_000, size: 'max' }),
      fc.stringMatching(/^[ +-]?\d{0,21}$/),
    );
    const property = fc.property(fc.constantFrom(...TOPIC), texts, ({ parse }, text) => {
      try {
        return !Number.isNaN(parse(text));
      } catch (error) {
        return error instanceof SettingError && !/[\r\n]/.test(error.message) && error.message.length < 800;
      }
    });
    fc.assert(property, { ...SEEDED, numRuns: 500 });
  });
});

describe('topics', () => {
  test("a topic's value comes before the broker's, which comes before the default", () => {
    const ofBroker = new Map([
      ['log.retention.ms', '2'],
      ['log.segment.bytes', '2048'],
    ]);
    expect(resolveTopicConfig(new Map([['retention.ms', '1']]), ofBroker)).toMatchObject({
      retentionMs: 1,
      segmentBytes: 2048,
      minInsyncReplicas: 2,
      flushMessages: Infinity,
      uncleanLeaderElection: false,
    });
  });

  test('a default in milliseconds comes before one in minutes, and that before one in hours', () => {
    const given = [
      ['log.retention.ms', '5'],
      ['log.retention.minutes', '2'],
      ['log.retention.hours', '3'],
    ] as const;
    const retentionOf = (entries) => resolveTopicConfig(new Map(), new Map(entries)).retentionMs;
    expect([0, 1, 2].map((first) => retentionOf(given.slice(first)))).toEqual([5, 120_000, 10_800_000]);
    expect(retentionOf([['log.retention.hours', '-1']])).toBe(Infinity);
  });

  test('internal.segment.bytes comes before segment.bytes', () => {
    const settings = new Map(Object.entries({ 'segment.bytes': '5000', 'internal.segment.bytes': '100' }));
    expect(resolveTopicConfig(settings, new Map()).segmentBytes).toBe(100);
  });

  test.each([
    ['0', 1000, 1],
    ['400', 600, 12],
    [setting.LONG_MAX, 1, 12],
  ])('segment.jitter.ms=%s spreads the ages at which partitions roll', (jitterMs, leastMs, distinctCount) => {
    const settings = new Map(Object.entries({ 'segment.ms': '1000', 'segment.jitter.ms': jitterMs }));
    const config = resolveTopicConfig(settings, new Map());
    const ages = Array.from({ length: 12 }, (_, index) =>
      jitteredSegmentMs(config, { topicId: 'id', index }),
    );
    expect(ages.filter((ms) => !(ms >= leastMs && ms <= 1000))).toEqual([]);
    expect(new Set(ages).size).toBe(distinctCount);
  });

  test.each([
    ['retension.ms', '1', 'the closest is retention.ms'],
    ['CLEANUP_POLICY', 'compact', 'the closest is cleanup.policy'],
    ['min.isr', '1', 'the closest is min.insync.replicas'],
    ['compression', 'lz4', 'the closest is compression.type'],
    ['colour', 'red', /implements$/],
    ['constructor', '1', '"constructor" is not a setting that a topic implements'],
    ['log.retention.ms', '1', '"log.retention.ms" is not a setting that a topic implements'],
    ['min.insync.replicas', '0', 'min.insync.replicas must be a whole number from 1'],
  ])('%s=%s is refused', (name, value, message) => {
    expect(() =>
      checkSettings(
        [
          ['retention.ms', '1'],
          [name, value],
        ],
        TOPIC,
        'a topic',
      ),
    ).toThrow(message);
  });

  test("names follow Kafka's rules", () => {
    for (const name of ['a', 'A.b_c-9', '...', 'x'.repeat(249)])
      expect(topicNameProblem(name)).toBeUndefined();
    for (const name of ['', '.', '..', 'a/b', 'a b', 'é', 'a\n', 'x'.repeat(250)])
      expect(topicNameProblem(name)).toMatch(/is not a topic name/);
  });
});
