/** The files that mutations name, from the root of the repository. */
const broker = (path: string): string => `services/broker/src/${path}.ts`;
const controller = (path: string): string => `services/controller/src/${path}.ts`;
const log = (path: string): string => `packages/log-engine/src/${path}.ts`;
const metadata = (path: string): string => `packages/metadata/src/${path}.ts`;

export const BROKER = {
  applyFetched: broker('replication/apply-fetched'),
  compactor: broker('partition/compactor'),
  deleteRecords: broker('handlers/delete-records'),
  fetcher: broker('replication/replica-fetcher'),
  folders: broker('partition/partition-folders'),
  leadership: broker('partition/leadership'),
  listOffsets: broker('handlers/list-offsets'),
  logConfig: broker('partition/log-config'),
  lostReplicas: broker('control/lost-replicas'),
  node: broker('broker-node'),
  produce: broker('produce/produce-operation'),
  produceHandler: broker('handlers/produce'),
  read: broker('fetch/partition-read'),
  replica: broker('partition/replica'),
  replicas: broker('partition/replicas'),
  reports: broker('control/reports'),
  requests: broker('control/controller-requests'),
  scrubber: broker('partition/scrubber'),
  sessions: broker('fetch/follower-sessions'),
  storage: broker('storage'),
  tracker: broker('partition/isr-tracker'),
};

export const COORDINATOR = {
  commitHandler: broker('handlers/offset-commit'),
  group: broker('groups/group'),
  offsets: broker('groups/offsets'),
  shard: broker('groups/shard'),
  workers: broker('groups/workers'),
};

export const CONTROLLER = {
  candidacy: controller('tenure/candidacy'),
  elections: controller('decisions/elections'),
  firstChange: controller('decisions/first-change'),
  fullDisks: controller('decisions/full-disks'),
  isr: controller('decisions/isr'),
  lease: controller('tenure/lease'),
  localStore: controller('store/local-store'),
  membership: controller('decisions/membership'),
  nextPartition: controller('decisions/next-partition'),
  producerIds: controller('decisions/producer-ids'),
  reachability: controller('decisions/reachability'),
  redisConnection: 'packages/runtime/src/redis/redis-connection.ts',
  redisFitness: controller('store/redis-fitness'),
  redisScripts: controller('store/redis-scripts'),
  redisStore: controller('store/redis-store'),
  rollCall: controller('tenure/roll-call'),
  sessions: controller('decisions/sessions'),
  tenure: controller('tenure/tenure'),
};

export const LOG = {
  appender: log('log/appender'),
  appendRules: log('log/append-rules'),
  cleaning: log('compaction/cleaning'),
  cleaningPlan: log('compaction/plan'),
  cleaningProgress: log('compaction/progress'),
  diskLog: log('log/disk-log'),
  flusher: log('log/flusher'),
  keeper: log('log/keeper'),
  producers: log('log/producers'),
  recovery: log('log/recovery'),
  retention: log('log/retention'),
  segment: log('segment/segment'),
  segmentIndex: log('segment/segment-index'),
  slice: log('segment/slice'),
  state: log('log/log-state'),
};

export const METADATA = {
  copy: metadata('history/metadata-copy'),
  follower: metadata('control/metadata-follower'),
  item: metadata('history/item'),
  state: metadata('state/cluster-state'),
  summary: metadata('history/summary'),
};

export const UNIT_TESTS = {
  compaction: 'packages/log-engine/test/compaction/compaction.test.ts',
  elections: 'services/controller/test/elections.test.ts',
  item: 'packages/metadata/test/item.test.ts',
  log: 'packages/log-engine/test/log.test.ts',
  membership: 'services/controller/test/membership.test.ts',
  metadataCopy: 'packages/metadata/test/metadata-copy.test.ts',
  metadataFollower: 'packages/metadata/test/metadata-follower.test.ts',
  model: 'packages/log-engine/test/model.test.ts',
  redisFaults: 'services/controller/test/store/redis-faults.test.ts',
  redisSetup: 'services/controller/test/store/redis-setup.test.ts',
  storeContract: 'services/controller/test/store/contract.test.ts',
  tracker: 'services/broker/test/isr-tracker.test.ts',
};
