import { ErrorCode, Heartbeat, JoinGroup, OffsetCommit, OffsetFetch, SyncGroup } from '@highwater/protocol';
import type { ClientConnection } from '@highwater/transport';
import type { Kind } from './crowd.ts';
import { accepted, connect, inLanes, patience, range } from './wire.ts';

const TOPIC = 'groups';
const LANES = 32;
const COMMITS_EACH = 5;
const PROTOCOL = { protocolType: 'bench', protocolName: 'all' };
const SESSION_TIMEOUT_MS = 300_000;
const NO_BYTES = Buffer.alloc(0);

interface Member {
  readonly groupId: string;
  readonly memberId: string;
  readonly generationId: number;
}

async function join(connection: ClientConnection, groupId: string): Promise<Member> {
  const request = {
    groupId,
    sessionTimeoutMs: SESSION_TIMEOUT_MS,
    rebalanceTimeoutMs: SESSION_TIMEOUT_MS,
    protocolType: PROTOCOL.protocolType,
    protocols: [{ name: PROTOCOL.protocolName, metadata: NO_BYTES }],
  };
  let joined = await connection.request(JoinGroup, { ...request, memberId: '' }, patience);
  if (joined.errorCode === ErrorCode.MEMBER_ID_REQUIRED)
    joined = await connection.request(JoinGroup, { ...request, memberId: joined.memberId }, patience);
  const { memberId, generationId } = accepted('Joining a group', joined);
  const member = { groupId, memberId, generationId };
  const assignments = [{ memberId, assignment: Buffer.from(groupId) }];
  const synced = await connection.request(SyncGroup, { ...member, ...PROTOCOL, assignments }, patience);
  if (accepted('Syncing a group', synced).assignment.toString() !== groupId)
    throw new Error(`Group ${groupId} got the wrong assignment`);
  return member;
}

async function beatAndCommit(connection: ClientConnection, member: Member, offset: number): Promise<void> {
  accepted('A heartbeat', await connection.request(Heartbeat, member, patience));
  const { groupId, memberId, generationId } = member;
  const partitions = [{ partitionIndex: 0, committedOffset: offset, committedMetadata: groupId }];
  const response = await connection.request(
    OffsetCommit,
    { groupId, memberId, generationIdOrMemberEpoch: generationId, topics: [{ name: TOPIC, partitions }] },
    patience,
  );
  accepted('A commit', response.topics[0]?.partitions[0]);
}

async function checkCommit(connection: ClientConnection, { groupId }: Member, offset: number): Promise<void> {
  const response = await connection.request(OffsetFetch, { groups: [{ groupId, topics: null }] }, patience);
  const stored = accepted('Fetching offsets', response.groups[0]?.topics[0]?.partitions[0]);
  if (stored.committedOffset !== offset || stored.metadata !== groupId)
    throw new Error(`Group ${groupId} committed offset ${offset}, and has ${stored.committedOffset}`);
}

/** Set-up ends when every group is stable, with one member. In the work, each sends heartbeats and commits. */
export const groups: Kind = {
  async prepare({ admin }) {
    await admin.createTopic({ name: TOPIC, partitions: 1, replicationFactor: 1 });
    // The first question about a group creates the offsets topic. A listing waits for all of its partitions.
    await admin.listGroupOffsets('probe');
    await admin.listGroups();
  },

  async gather({ broker }, groupCount, name) {
    const lanes = await Promise.all(range(LANES).map(() => connect(broker.address)));
    const forEach = <T>(
      items: readonly T[],
      task: (connection: ClientConnection, item: T) => Promise<unknown>,
    ): Promise<void> => inLanes(items, LANES, (item, lane) => task(lanes[lane] as ClientConnection, item));
    const members: Member[] = [];
    await forEach(range(groupCount), async (lane, index) =>
      members.push(await join(lane, `${name}-${index}`)),
    );
    return {
      async work() {
        for (let offset = 1; offset <= COMMITS_EACH; offset++)
          await forEach(members, (lane, member) => beatAndCommit(lane, member, offset));
        await forEach(members, (lane, member) => checkCommit(lane, member, COMMITS_EACH));
      },
    };
  },
};
