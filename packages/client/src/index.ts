// The public promise: the root package exports these.
export { Admin } from './admin/admin.ts';
export type * from './admin/security-types.ts';
export type * from './admin/types.ts';
export { Consumer } from './consumer/consumer.ts';
export type * from './consumer/types.ts';
export { KafkaError } from './errors.ts';
export { Producer } from './producer/producer.ts';
export type * from './producer/types.ts';
export type * from './types.ts';

// For Highwater's own services and tests.
export { clientAddress, LoginThrottle, MAX_PASSWORD_BYTES, MAX_USER_NAME_BYTES } from '@highwater/transport';
export { describeClientRules } from './access/client-rules.ts';
export { type LoginAnswer, LoginProbe } from './access/login-probe.ts';
export { describePermissions, type Operation, permits, type Resource } from './access/permissions.ts';
export { acceptLoss, type Loss } from './admin/accept-loss.ts';
export { listKnownGroups } from './admin/groups.ts';
export * from './admin/health.ts';
export { LagMeter, type MeasuredGroup, peekSpans } from './admin/lag-meter.ts';
export { type LagRow, lagRowsOf, type PartitionSpan, totalLagOf } from './admin/lag.ts';
export { type Observation, observeCluster } from './admin/observe.ts';
export { requestRetirement } from './admin/retirement.ts';
export { planReplicaCount, reachPartitionCount } from './admin/topic-resize.ts';
export { Cluster } from './cluster/cluster.ts';
export { listReadableOffsets, peekOffsets, peekReadableOffsets } from './cluster/list-offsets.ts';
export { peekReplicas } from './cluster/peek-replicas.ts';
export { type Environment, usingEnvironment } from './cluster/settings.ts';
export type * from './consumer/read-types.ts';
export { payloadBytesOf, Reader } from './consumer/reader.ts';
export { newTailMemory } from './consumer/tails.ts';
export {
  type WorkerCall,
  type WorkerCommit,
  type WorkerOffset,
  WorkerOffsets,
} from './group/worker-offsets.ts';
export { checkNames, integer, oneOf } from './options.ts';
export { addedBytesOf, BatchWriter } from './producer/batch-writer.ts';
export type { BatchOutcome, BatchWrite, StampedBatch } from './producer/batch-writer.ts';
export { batchBytesOf } from './producer/check-record.ts';
export { ProducerTally } from './producer/producer-tally.ts';
export type { TimeQuestion } from './survey/find-times.ts';
export type { SurveyedGroup } from './survey/survey-groups.ts';
export { Survey } from './survey/survey.ts';
export { comparePartitions, partitionKey } from './partitions.ts';
export { partitionForKey } from './producer/murmur2.ts';
