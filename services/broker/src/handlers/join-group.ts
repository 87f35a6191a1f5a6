/** JoinGroup, versions 0 to 9. */
import { ErrorCode, JoinGroup } from '@highwater/protocol';
import { type Handler, handler } from '@highwater/transport';
import { ownCopy } from '../groups/group-memory.ts';
import { type Join, join } from '../groups/join.ts';
import { joinRefusal, type JoinReply } from '../groups/member.ts';
import type { Services } from '../requests/services.ts';

const MIN_NULL_PROTOCOL_VERSION = 7;

export function joinGroupHandler(services: Services): Handler {
  return handler(JoinGroup, async (request, { version, clientId, peer }) => {
    for (const protocol of request.protocols) protocol.metadata = ownCopy(protocol.metadata);
    const denial = services.authorizer.accessOf(peer).refusal('READ', 'GROUP', request.groupId);
    const reply = denial
      ? joinRefusal(denial.errorCode, '')
      : await joinGroup(services, {
          ...request,
          version,
          clientId: clientId ?? '',
          clientHost: `/${peer.address.host}`,
        });
    return version >= MIN_NULL_PROTOCOL_VERSION
      ? reply
      : { ...reply, protocolName: reply.protocolName ?? '' };
  });
}

async function joinGroup({ groups, config }: Services, request: Join): Promise<JoinReply> {
  const { groupId, memberId, sessionTimeoutMs } = request;
  if (groupId === '') return joinRefusal(ErrorCode.INVALID_GROUP_ID, memberId);
  if (
    sessionTimeoutMs < config.groupMinSessionTimeoutMs ||
    sessionTimeoutMs > config.groupMaxSessionTimeoutMs
  ) {
    return joinRefusal(ErrorCode.INVALID_SESSION_TIMEOUT, memberId);
  }
  const outcome = await groups.decide<JoinReply>(groupId, (table, step, answer) => {
    const group = memberId === '' ? table.getOrCreate(groupId) : table.get(groupId);
    if (group !== undefined) join(group, request, answer, step);
    else
      answer(
        joinRefusal(memberId === '' ? ErrorCode.POLICY_VIOLATION : ErrorCode.UNKNOWN_MEMBER_ID, memberId),
      );
  });
  return 'reply' in outcome ? outcome.reply : joinRefusal(outcome.errorCode, memberId);
}
