import { Problem } from '../problem.ts';
import { brokerSetting } from './broker-setting.ts';
import type { Brokers } from './brokers.ts';
import type { Clients } from './clients.ts';

/** Probes have short deadlines of their own, and should hear why rather than time out. */
const CALL = { timeoutMs: 900 };

/** Resolves if a produce would succeed now: to a new topic or, failing that, to one that exists. */
export async function checkReadiness({ anonymous, probe }: Clients): Promise<void> {
  const { isRequired } = await probe.ask(CALL.timeoutMs);
  await (isRequired ? probe.checkReady(CALL.timeoutMs) : checkOpenCluster(anonymous));
}

async function checkOpenCluster({ cluster, admin }: Brokers): Promise<void> {
  const { brokers } = await admin.describeCluster(CALL);
  const replicas = Number((await brokerSetting(cluster, 'default.replication.factor', CALL.timeoutMs)) ?? 1);
  if (brokers.length >= replicas) return;

  const topics = await admin.describeTopics(undefined, CALL);
  if (topics.some((topic) => !topic.isInternal && topic.partitions.every(({ leader }) => leader !== null)))
    return;
  throw new Problem(
    'brokers_unavailable',
    `A new topic needs ${replicas} brokers (default.replication.factor) and the cluster has ${brokers.length}. Start the rest.`,
  );
}
