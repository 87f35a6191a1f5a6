import { Problem } from '../problem.ts';
import { brokerSetting } from './broker-setting.ts';
import type { Brokers } from './brokers.ts';
import type { Clients } from './clients.ts';

/** Probes have short deadlines of their own, and should hear why rather than time out. */
const CALL = { timeoutMs: 900 };

/**
 * Resolves if the gateway has anything to serve: enough brokers for a new topic, or a partition that can be read.
 * Refused writes do not count, since they are refused at every gateway, and a load balancer would drop them all.
 */
export async function checkReadiness({ anonymous, probe }: Clients): Promise<void> {
  const { isRequired } = await probe.ask(CALL.timeoutMs);
  await (isRequired ? probe.checkReady(CALL.timeoutMs) : checkOpenCluster(anonymous));
}

async function checkOpenCluster({ cluster, admin }: Brokers): Promise<void> {
  const { brokers } = await admin.describeCluster(CALL);
  const replicas = Number((await brokerSetting(cluster, 'default.replication.factor', CALL.timeoutMs)) ?? 1);
  if (brokers.length >= replicas) return;

  const topics = await admin.describeTopics(undefined, CALL);
  if (topics.some((topic) => !topic.isInternal && topic.partitions.some(({ leader }) => leader !== null)))
    return;
  throw new Problem(
    'brokers_unavailable',
    `A new topic needs ${replicas} brokers (default.replication.factor) and the cluster has ${brokers.length}. Start the rest.`,
  );
}
