import * as protocol from '@highwater/protocol';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { Wire } from '../broker/wire.ts';
import { describeWith, startHighwater, startKafka } from '../support/index.ts';
import { adminRequests } from './admin-requests.ts';
import { dataRequests } from './data-requests.ts';
import { groupRequests } from './group-requests.ts';
import { Pair } from './pair.ts';
import { Scene } from './scene.ts';
import { topicSettingChecks } from './topic-settings.ts';

const SEED = Number(process.env.DIFFERENTIAL_SEED ?? 1);
const ROUNDS = Number(process.env.DIFFERENTIAL_ROUNDS ?? 4);
const SETTINGS = {
  'auto.create.topics.enable': false,
  'num.partitions': 3,
  'group.initial.rebalance.delay.ms': 0,
};
const REQUESTS = { ...dataRequests, ...adminRequests, ...groupRequests };
/** Four are Highwater's own. The others serve Kafka's tools for users and ACLs, and test/security/referee.test.ts compares them. */
const NOT_COMPARED_HERE = Object.values(protocol).filter((api) =>
  /^CommitWorkerOffsets$|^RequestRetirement$|^AcceptLoss$|^VerifyLog$|^Sasl|Acls$|Quotas$|ScramCredentials$/.test(
    api?.name,
  ),
);
/** Both advertise Produce 0 to 2 only to refuse them: Kafka by closing the connection, Highwater with an error. */
const firstVersionOf = (api: protocol.Api) => (api === protocol.Produce ? 3 : api.minVersion);

describeWith(['kafka'], `the same requests get the same answers as from Apache Kafka (seed ${SEED})`, () => {
  let highwater, kafka, pair: Pair, scene: Scene;

  beforeAll(async () => {
    [highwater, kafka] = await Promise.all([
      startHighwater({ settings: SETTINGS }),
      startKafka({ settings: SETTINGS }),
    ]);
    pair = new Pair(highwater.bootstrap, kafka.bootstrap);
    scene = new Scene(pair, SEED);
  });

  afterAll(async () => {
    pair.close();
    await Promise.all([highwater.stop(), kafka.destroy()]);
  });

  test('setting up', () => scene.setUp());

  test.each(Object.keys(REQUESTS))('%s', { timeout: ROUNDS * 30_000 }, async (name) => {
    const api = protocol[name];
    for (let round = 0; round < ROUNDS; round++) {
      for (let version = firstVersionOf(api); version <= api.maxVersion; version++)
        await REQUESTS[name](scene, version);
    }
  });

  test.each(Object.keys(topicSettingChecks))('%s', (name) => topicSettingChecks[name](scene));

  test('every advertised version was compared, and many kinds of error', async () => {
    const wire = await Wire.open(highwater.bootstrap);
    const { apiKeys } = await wire.request(protocol.ApiVersions, 0, {});
    wire.close();
    const kafkasOwn = apiKeys.filter(({ apiKey }) => !NOT_COMPARED_HERE.some(({ key }) => key === apiKey));
    const advertised = kafkasOwn.flatMap(({ apiKey, maxVersion }) => {
      const api = Object.values(protocol).find((value) => value?.key === apiKey);
      return Array.from({ length: maxVersion + 1 }, (_, version) => `${api.name}/${version}`).slice(
        firstVersionOf(api),
      );
    });
    expect(advertised.filter((one) => !pair.asked.has(one))).toEqual([]);
    expect(pair.errorsSeen.size).toBeGreaterThan(20);
  });
});
