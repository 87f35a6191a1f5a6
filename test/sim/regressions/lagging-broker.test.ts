import { Admin, Cluster, describeClientRules, usingEnvironment } from '@highwater/client';
import { CreateTopics } from '@highwater/protocol';
import { formatAddress } from '@highwater/transport';
import { expect, test } from 'vitest';
import { scenario } from '../rules/stage.ts';

test(
  "a producer's question about a new topic waits for a broker that has yet to hear of it",
  scenario(async ({ sim, a, b, hideMetadataFrom }) => {
    const via = ({ address }) => ({
      ...usingEnvironment(sim.client.environment),
      bootstrap: formatAddress(address),
    });
    const hidden = hideMetadataFrom(b);
    const assignments = [{ partitionIndex: 0, brokerIds: [a.id] }];
    const topics = [{ name: 'new', numPartitions: -1, replicationFactor: -1, assignments, configs: [] }];
    await sim.client.request(a, CreateTopics, { topics, timeoutMs: 1_000 });
    const topic = { topic: 'new' };
    await expect(new Admin(via(b)).describeConfigs(topic)).rejects.toThrow('does not exist');

    const rules = describeClientRules(new Cluster(via(b)), topic);
    await Promise.race([rules, sim.sleep(300)]);
    hidden.release();
    expect(await rules).toContainEqual(expect.objectContaining({ name: 'max.message.bytes' }));
  }),
);
