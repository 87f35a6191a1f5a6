/** The figures that each row of docs/limits.md must give, in order, taken from the code. */
import { DYNAMIC_BROKER_SETTINGS } from '@highwater/metadata';
import { systemClock } from '@highwater/runtime/core';
import { resolveBrokerConfig } from '../../services/broker/src/config.ts';
import { brokerLimits } from '../../services/broker/src/limits.ts';
import { boundsFor } from '../../services/gateway/src/bounds.ts';
import * as lines from '../../packages/highwater/src/commands/produce.ts';
import * as printing from '../../packages/highwater/src/consume/consume.ts';
import * as reading from '../../packages/highwater/src/consume/topic-reader.ts';
import * as sending from '../../packages/highwater/src/produce/send-window.ts';
import * as space from '../../packages/log-engine/src/disk/disk-space.ts';
import * as producers from '../../packages/log-engine/src/log/producers.ts';
import * as compression from '../../packages/log-engine/src/records/compression.ts';
import * as trusted from '../../packages/log-engine/src/segment/trusted-ranges.ts';
import * as store from '../../packages/log-engine/src/store/log-store.ts';
import * as writeBack from '../../packages/log-engine/src/store/write-back.ts';
import * as settings from '../../packages/metadata/src/config/setting.ts';
import * as memory from '../../packages/transport/src/memory/request-memory.ts';
import * as room from '../../packages/transport/src/memory/room.ts';
import * as gate from '../../packages/transport/src/sasl/gate.ts';
import * as scram from '../../packages/transport/src/sasl/scram.ts';
import * as tokens from '../../packages/transport/src/sasl/tokens.ts';
import * as message from '../../packages/protocol/src/schema/message.ts';
import * as reader from '../../packages/protocol/src/schema/reader.ts';
import * as pipeline from '../../packages/transport/src/server/pipeline-window.ts';
import * as connection from '../../packages/transport/src/server/server-connection.ts';
import * as login from '../../packages/transport/src/server/server-login.ts';
import * as tls from '../../packages/transport/src/system/tls-network.ts';
import * as sink from '../../packages/runtime/src/log-sink.ts';
import * as admin from '../../packages/runtime/src/monitoring/admin-server.ts';
import * as log from '../../services/broker/src/disconnect-log.ts';
import * as longPoll from '../../services/broker/src/fetch/long-poll.ts';
import * as table from '../../services/broker/src/groups/group-table.ts';
import * as join from '../../services/broker/src/groups/join.ts';
import * as step from '../../services/broker/src/groups/step.ts';
import * as creation from '../../services/broker/src/handlers/create-topics.ts';
import * as configs from '../../services/broker/src/handlers/describe-configs.ts';
import * as handlers from '../../services/broker/src/handlers/index.ts';
import * as metadata from '../../services/broker/src/handlers/metadata.ts';
import * as firstBatch from '../../services/broker/src/produce/first-batch.ts';
import * as produce from '../../services/broker/src/produce/produce-operation.ts';
import * as acls from '../../services/controller/src/admin/acls.ts';
import * as edits from '../../services/controller/src/admin/edit-settings.ts';
import * as partitions from '../../services/controller/src/admin/new-partitions.ts';
import * as users from '../../services/controller/src/admin/users.ts';
import * as controller from '../../services/controller/src/controller.ts';
import * as brokers from '../../services/controller/src/decisions/membership.ts';
import * as auth from '../../services/gateway/src/auth/limits.ts';
import * as groups from '../../services/gateway/src/groups/limits.ts';
import * as http from '../../services/gateway/src/limits.ts';
import * as v2 from '../../services/gateway/src/v2/limits.ts';

const MIB = 1024 * 1024;
const count = (value: number) => value.toLocaleString('en-US');

function inUnits(value: number, units: [name: string, size: number][]): string {
  const [name, size] = units.findLast(([, size]) => value % size === 0) ?? units[0];
  return `${count(value / size)} ${name}`;
}

const bytes = (value: number) =>
  inUnits(value, [
    ['bytes', 1],
    ['KiB', 1024],
    ['MiB', MIB],
    ['GiB', 1024 * MIB],
  ]);
const time = (value: number) =>
  inUnits(value, [
    ['ms', 1],
    ['s', 1000],
    ['min', 60_000],
    ['h', 3_600_000],
  ]);

const config = resolveBrokerConfig(new Map());
const maxBatchBytes = Number(
  DYNAMIC_BROKER_SETTINGS.find(({ name }) => name === 'message.max.bytes')?.defaultText,
);

function sizedFor(memoryMib: number) {
  const capacity = { memoryBytes: memoryMib * MIB, maxDescriptors: Infinity };
  return { broker: brokerLimits(config, capacity, systemClock), gateway: boundsFor(capacity) };
}

const [small, usual, most] = [sizedFor(512), sizedFor(4096), sizedFor(2 ** 20)];

export const FIGURES: Record<string, string[]> = {
  'Memory for requests, in a broker or controller': [
    bytes(small.broker.memory.maxBytes),
    bytes(usual.broker.memory.maxBytes),
    bytes(most.broker.memory.maxBytes),
  ],
  "Memory for a broker's groups and offsets": [
    bytes(small.broker.maxGroupBytes),
    bytes(usual.broker.maxGroupBytes),
    bytes(most.broker.maxGroupBytes),
  ],
  'Connections to one listener of a broker': [
    count(small.broker.maxConnections),
    count(usual.broker.maxConnections),
    count(most.broker.maxConnections),
  ],
  'Connections to a gateway': [
    count(small.gateway.maxConnections),
    count(usual.gateway.maxConnections),
    count(most.gateway.maxConnections),
  ],
  'An HTTP body of records, or the records of a page': [
    bytes(small.gateway.maxBodyBytes),
    bytes(usual.gateway.maxBodyBytes),
    bytes(most.gateway.maxBodyBytes),
  ],
  'Records and their headers in one body, together': [
    count(small.gateway.maxItems),
    count(usual.gateway.maxItems),
    count(most.gateway.maxItems),
  ],
  "The gateway's small pool": [
    bytes(small.gateway.smallPoolBytes),
    bytes(usual.gateway.smallPoolBytes),
    bytes(most.gateway.smallPoolBytes),
  ],
  "The gateway's medium pool": [
    bytes(small.gateway.mediumPoolBytes),
    bytes(usual.gateway.mediumPoolBytes),
    bytes(most.gateway.mediumPoolBytes),
  ],
  "The gateway's large pool": [
    bytes(small.gateway.largePoolBytes),
    bytes(usual.gateway.largePoolBytes),
    bytes(most.gateway.largePoolBytes),
  ],
  'Unsent stream pages over 32 KiB, together': [
    bytes(small.gateway.streamPoolBytes),
    bytes(usual.gateway.streamPoolBytes),
    bytes(most.gateway.streamPoolBytes),
  ],
  "The gateway's fetches from one broker at a time": [
    count(small.gateway.maxFetchesPerBroker),
    count(usual.gateway.maxFetchesPerBroker),
    count(most.gateway.maxFetchesPerBroker),
  ],
  'A produce request': [bytes(config.maxRequestBytes)],
  'Any other request': [bytes(handlers.MAX_OTHER_REQUEST_BYTES)],
  'Array elements in a request': [count(message.MAX_REQUEST_ELEMENTS), bytes(reader.ELEMENT_BYTES)],
  'A string': [bytes(reader.MAX_STRING_BYTES)],
  'A batch': [bytes(maxBatchBytes)],
  'A batch once expanded': [bytes(config.maxDecompressedBytes)],
  'Large decompressions at a time': [bytes(compression.MAX_QUICK_BYTES)],
  'A batch that is recompressed at a high zstd level': [
    bytes(compression.MAX_ANY_LEVEL_BYTES),
    count(compression.MAX_LARGE_ZSTD_LEVEL),
  ],
  'A fetch response, past its first batch': [bytes(config.fetchMaxBytes)],
  'The wait of a fetch': [time(longPoll.MAX_WAIT_MS)],
  'The wait of a produce': [time(produce.MAX_TIMEOUT_MS)],
  'Replies owed on a connection': [count(connection.MAX_PIPELINED_REQUESTS)],
  'Produce requests of a connection that await replies': [
    bytes(pipeline.MIN_WINDOW_BYTES),
    bytes(pipeline.MAX_WINDOW_BYTES),
  ],
  'Bad records listed in a produce response': [count(produce.MAX_RECORD_ERRORS)],
  'Connections from one address': [count(config.maxConnectionsPerIp)],
  'A connection with no whole request or reply': [time(config.connectionsMaxIdleMs)],
  'Log lines about closed connections': [count(log.MAX_LINES_PER_PERIOD), time(log.LOG_PERIOD_MS)],
  'Topics created or deleted by a request': [count(creation.MAX_TOPICS)],
  'Partitions created by a request': [count(partitions.MAX_PARTITIONS_PER_REQUEST)],
  'Partitions in a cluster': [count(partitions.MAX_PARTITIONS_PER_CLUSTER)],
  'Topics created by a Metadata request': [count(metadata.MAX_AUTO_CREATED_TOPICS)],
  'Descriptions in a DescribeConfigs response': [count(configs.MAX_EXTRA_DESCRIPTIONS)],
  "A setting's value": [count(edits.MAX_VALUE_CHARS)],
  'Problems listed in a refusal of settings': [count(settings.MAX_LISTED_PROBLEMS)],
  'Producer ids of a partition': [count(producers.MAX_PRODUCERS)],
  'New producers of a partition that were told to retry': [count(firstBatch.MAX_REFUSED_PRODUCERS)],
  'An idle producer id': [time(config.producerIdExpirationMs)],
  'Members of a group': [count(config.groupMaxSize)],
  "A group's subscriptions, and its assignments": [bytes(join.MAX_GROUP_BYTES)],
  'Protocols that a member offers': [count(join.MAX_PROTOCOLS)],
  "A member's session": [time(config.groupMinSessionTimeoutMs), time(config.groupMaxSessionTimeoutMs)],
  'Text stored with an offset': [bytes(config.offsetMetadataMaxBytes)],
  'What one commit or deletion of offsets stores': [bytes(step.MAX_DECISION_BYTES)],
  'Groups in one partition of the offsets topic': [count(table.MAX_GROUPS)],
  'A small request': [bytes(memory.MAX_SMALL_FRAME_BYTES)],
  'A medium request': [bytes(memory.MAX_MEDIUM_FRAME_BYTES)],
  "A request's standstill, while others wait for its room": [time(room.MAX_STALL_MS)],
  "A request's pace, while others wait for its room": [time(room.MAX_ARRIVAL_MS)],
  'A request to a controller': [bytes(controller.MAX_REQUEST_BYTES)],
  'Connections to a controller': [count(controller.MAX_CONNECTIONS)],
  'An idle connection to a controller': [time(controller.MAX_IDLE_MS)],
  'Brokers in a cluster': [count(brokers.MAX_BROKERS)],
  'Connections to a health and metrics port': [count(admin.MAX_CONNECTIONS)],
  'Silence on such a connection': [time(admin.IDLE_TIMEOUT_MS)],
  'Log lines that wait for standard error, in any service': [bytes(sink.MAX_PENDING_LOG_BYTES)],
  'A TLS handshake': [time(tls.HANDSHAKE_TIMEOUT_MS)],
  'The time to log in': [time(login.LOGIN_TIMEOUT_MS)],
  'A request before the login': [bytes(login.MAX_ANONYMOUS_FRAME_BYTES)],
  'A SASL token': [bytes(tokens.MAX_TOKEN_BYTES)],
  'Failed logins of an address as one user': [
    count(gate.LOGIN_LIMITS.forOneUser.burstCount),
    time(gate.LOGIN_LIMITS.forOneUser.intervalMs),
  ],
  'Failed logins of an address as any user': [
    count(gate.LOGIN_LIMITS.forAllUsers.burstCount),
    time(gate.LOGIN_LIMITS.forAllUsers.intervalMs),
  ],
  'The wait for a verdict': [time(gate.MAX_THROTTLE_MS)],
  Users: [count(users.MAX_USERS)],
  "A user's name, and a salt": [bytes(tokens.MAX_USER_NAME_BYTES), bytes(users.MAX_SALT_BYTES)],
  'SCRAM iterations': [count(scram.MIN_ITERATIONS), count(scram.MAX_ITERATIONS)],
  ACLs: [count(acls.MAX_ACLS)],
  'A name in an ACL': [bytes(acls.MAX_NAME_BYTES)],
  'Filters in one DeleteAcls request': [count(acls.MAX_FILTERS)],
  'Failures of a client address for one user name': [
    count(auth.LOGIN_LIMITS.forOneUser.burstCount),
    time(auth.LOGIN_LIMITS.forOneUser.intervalMs),
  ],
  'Failures of a client address for all names': [
    count(auth.LOGIN_LIMITS.forAllUsers.burstCount),
    time(auth.LOGIN_LIMITS.forAllUsers.intervalMs),
  ],
  'Logins in progress': [
    count(auth.LOGINS_AT_ONCE),
    count(auth.MAX_LOGINS_IN_PROGRESS),
    time(http.BROKER_TIMEOUT_MS),
  ],
  'Users with a client': [count(auth.MAX_SESSIONS)],
  'An idle client': [time(auth.SESSION_IDLE_MS)],
  'Unacknowledged batches': [bytes(auth.USER_POOL_BYTES), bytes(auth.ALL_USERS_POOL_BYTES)],
  "A user's fetches from one broker at a time": [count(auth.USER_FETCH_CONNECTIONS_PER_BROKER)],
  'A body of records, as sent and decompressed': [count(http.MAX_RECORDS_PER_PRODUCE)],
  'Any other body': [bytes(http.MAX_OPTIONS_BODY_BYTES)],
  'One record, with about 70 bytes of framing': [bytes(http.MAX_RECORD_BYTES)],
  'Headers on one record': [count(http.MAX_HEADERS_PER_RECORD)],
  'Nesting in JSON': [count(http.MAX_JSON_DEPTH)],
  'URL and HTTP headers': [bytes(http.MAX_HEAD_BYTES), count(http.MAX_HTTP_HEADERS)],
  'Pipelined requests': [count(http.MAX_PIPELINED_REQUESTS)],
  'Partitions in one read': [count(http.MAX_READ_PARTITIONS)],
  'Partitions in one list of replicas': [count(http.MAX_LISTED_PARTITIONS)],
  'Unhealthy partitions that are listed': [count(http.MAX_UNHEALTHY_PARTITIONS)],
  'Reads in progress': [count(http.MAX_READS_IN_PROGRESS)],
  'Partitions in one stream': [count(http.MAX_STREAM_PARTITIONS)],
  'Open streams': [count(http.MAX_STREAMS)],
  'A body in the small pool': [bytes(http.MAX_SMALL_BODY_BYTES)],
  'A body in the medium pool': [bytes(http.MAX_MEDIUM_BODY_BYTES)],
  'A slow upload, while its room is needed': [
    time(http.MAX_STALL_MS),
    time(http.MAX_UPLOAD_UNDER_PRESSURE_MS),
  ],
  'A slow download, while its room is needed': [
    time(http.MAX_STALL_MS),
    bytes(http.MIN_DOWNLOAD_BYTES_PER_SECOND),
  ],
  'Sending a request': [time(http.UPLOAD_TIMEOUT_MS)],
  'An idle connection': [time(http.DEFAULT_IDLE_CONNECTION_MS)],
  'Each question to the brokers': [time(http.BROKER_TIMEOUT_MS), time(http.CHANGE_TIMEOUT_MS)],
  "Acknowledging a request's records": [time(http.PRODUCE_TIMEOUT_MS), time(http.PRODUCE_TIMEOUT_PER_MIB_MS)],
  "A group's name": [count(groups.MAX_GROUP_NAME_CHARS)],
  'A poll': [count(groups.MAX_POLL_TOPICS), count(http.MAX_READ_PARTITIONS), bytes(http.DEFAULT_READ_BYTES)],
  '`leaseMs`': [time(groups.MIN_LEASE_MS), time(groups.MAX_LEASE_MS)],
  'Records in a poll with no `limit`': [count(groups.FIRST_BATCH_RECORDS), count(http.DEFAULT_READ_RECORDS)],
  'Partitions held by a gateway that died during a poll': [time(groups.RESERVATION_MS)],
  'Repeating an ack': [count(groups.MAX_UNACKNOWLEDGED_LEASES)],
  '`deliveryCount`': [count(groups.MAX_COUNTED_PARTITIONS), time(groups.STATE_TTL_MS)],
  'Waiting workers that count towards shares': [count(groups.MAX_WAITERS)],
  '`GET /v1/groups?limit=`': [count(groups.DEFAULT_LISTED_GROUPS), count(groups.MAX_LISTED_GROUPS)],
  'Batches that one request fills': [
    count(http.MAX_KEYED_BATCHES_PER_PARTITION),
    count(http.MAX_KEYED_BATCHES),
  ],
  'Requests with a key in progress': [count(http.MAX_KEYED_IN_PROGRESS)],
  'Keys, values and headers in a poll': [bytes(v2.DEFAULT_POLL_BYTES)],
  'Records in a poll': [count(http.MAX_READ_RECORDS)],
  'Records in a first poll without auto-commit': [
    count(v2.FIRST_POLL_RECORDS),
    count(v2.CAUTIOUS_POLL_RECORDS),
  ],
  'A `json` key': [bytes(v2.MAX_JSON_KEY_BYTES)],
  '`consumer.request.timeout.ms`': [time(http.MAX_WAIT_MS)],
  '`fetch.min.bytes`': [count(v2.MAX_FETCH_MIN_BYTES)],
  'An unused instance': [time(v2.INSTANCE_EXPIRY_MS)],
  'Instances in a group': [count(v2.MAX_INSTANCES_PER_GROUP)],
  'Partitions in a group, topics in an instance': [
    count(v2.MAX_PARTITIONS_PER_GROUP),
    count(v2.MAX_TOPICS_PER_INSTANCE),
  ],
  "A group's or instance's name, a pattern": [count(v2.MAX_NAME_CHARS), count(v2.MAX_PATTERN_CHARS)],
  'A line of input': [bytes(lines.DEFAULT_MAX_LINE_BYTES), bytes(lines.HIGHEST_MAX_LINE_BYTES)],
  'A record from a line': [bytes(http.MAX_RECORD_BYTES)],
  'Lines sent and not yet answered': [
    count(sending.MAX_UNANSWERED_RECORDS),
    bytes(sending.MAX_UNANSWERED_BYTES),
  ],
  'Retrying a line': [time(lines.DEFAULT_DELIVERY_TIMEOUT_MS)],
  'Fetched and not yet printed': [bytes(reading.MAX_FETCH_BYTES)],
  'One write of output': [bytes(printing.WRITE_BYTES), count(printing.MAX_WRITE_RECORDS)],
  'No records while some are left': [time(reading.MIN_STALL_MS)],
  'Noticing a new partition': [time(reading.TOPIC_CHECK_MS)],
  'Open segment files': [count(config.maxOpenFiles)],
  "Free room on a broker's disk": [bytes(space.MAX_MARGIN_BYTES)],
  "A node's reserve": [bytes(space.MAX_RESERVE_BYTES)],
  'Unflushed bytes': [time(writeBack.MAX_WAIT_MS), bytes(writeBack.MIN_BOUND_BYTES)],
  'The time that written or checked bytes are trusted': [time(trusted.TRUST_MS)],
  'Syncs at once': [count(store.MAX_CONCURRENT_SYNCS)],
  'Keys in memory while compacting': [bytes(config.cleanerDedupeBufferBytes)],
};
