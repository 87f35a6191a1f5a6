import {
  AclOperation,
  CLUSTER_RESOURCE_NAME,
  DescribePermissions,
  includesOperation,
  ResourceType,
} from '@highwater/protocol';
import type { Cluster } from '../cluster/cluster.ts';
import { Lifetime } from '../cluster/lifetime.ts';
import { KafkaError } from '../errors.ts';

const RESOURCE_TYPES = {
  topic: ResourceType.TOPIC,
  group: ResourceType.GROUP,
  cluster: ResourceType.CLUSTER,
};

const OPERATIONS = {
  Read: AclOperation.READ,
  Write: AclOperation.WRITE,
  Delete: AclOperation.DELETE,
  Alter: AclOperation.ALTER,
  Describe: AclOperation.DESCRIBE,
  DescribeConfigs: AclOperation.DESCRIBE_CONFIGS,
  AlterConfigs: AclOperation.ALTER_CONFIGS,
};

const RESOURCES_PER_REQUEST = 1_000;

export type Operation = keyof typeof OPERATIONS;

export interface Resource {
  readonly type: keyof typeof RESOURCE_TYPES;
  /** It is ignored for the cluster. */
  readonly name: string;
}

/** What the cluster's user may do with each resource, for `permits` to read. Only Highwater's brokers serve this. */
export async function describePermissions(
  cluster: Cluster,
  resources: readonly Resource[],
  timeoutMs: number,
): Promise<number[]> {
  const asked = resources.map(({ type, name }) => ({
    resourceType: RESOURCE_TYPES[type],
    resourceName: type === 'cluster' ? CLUSTER_RESOURCE_NAME : name,
  }));
  return new Lifetime(cluster.settings).retry('Asking for permissions', timeoutMs, () =>
    cluster.askAny(async (connection) => {
      if (!connection.requiresLogin) {
        throw new KafkaError('SECURITY_DISABLED', 'The broker requires no login', { retriable: true });
      }
      const answers: number[] = [];
      for (let start = 0; start < asked.length; start += RESOURCES_PER_REQUEST) {
        const body = { resources: asked.slice(start, start + RESOURCES_PER_REQUEST) };
        answers.push(
          ...(await connection.request(DescribePermissions, body, { timeoutMs })).authorizedOperations,
        );
      }
      return answers;
    }),
  );
}

export function permits(permissions: number, operation: Operation): boolean {
  return includesOperation(permissions, OPERATIONS[operation]);
}
