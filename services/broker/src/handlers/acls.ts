/** DescribeAcls, CreateAcls and DeleteAcls, versions 1 to 3. While authentication is off they answer as Kafka does without an authorizer. */
import { type Acl, matchesFilter } from '@highwater/metadata';
import { CreateAcls, DeleteAcls, DescribeAcls, ErrorCode } from '@highwater/protocol';
import { type Handler, handler, type Peer } from '@highwater/transport';
import type { Failure } from '../control/controller-requests.ts';
import type { Operation } from '../security/access.ts';
import { ADMIN_TIMEOUT_MS, type Services } from '../requests/services.ts';

const DISABLED = {
  errorCode: ErrorCode.SECURITY_DISABLED,
  errorMessage: 'Authentication is off, so no ACL would apply. Turn it on with --admin-password',
};

function refusalOf({ authorizer }: Services, peer: Peer, operation: Operation): Failure | undefined {
  return authorizer.isAuthenticationOn ? authorizer.accessOf(peer).refusal(operation, 'CLUSTER') : DISABLED;
}

export function describeAclsHandler(services: Services): Handler {
  return handler(DescribeAcls, (filter, { peer }) => {
    const refusal = refusalOf(services, peer, 'DESCRIBE');
    if (refusal !== undefined) return { ...refusal, resources: [] };
    const resources = new Map<string, Acl & { acls: Acl[] }>();
    for (const acl of services.metadata.cluster.security.acls.values()) {
      if (!matchesFilter(acl, filter)) continue;
      const key = `${acl.resourceType} ${acl.patternType} ${acl.resourceName}`;
      const resource = resources.get(key) ?? { ...acl, acls: [] };
      resource.acls.push(acl);
      resources.set(key, resource);
    }
    return { resources: [...resources.values()] };
  });
}

export function createAclsHandler(services: Services): Handler {
  return handler(CreateAcls, async (request, { peer }) => {
    const failure = refusalOf(services, peer, 'ALTER');
    const result = failure
      ? { failure }
      : await services.controller.forward(CreateAcls, request, ADMIN_TIMEOUT_MS);
    return 'failure' in result ? { results: request.creations.map(() => result.failure) } : result.response;
  });
}

export function deleteAclsHandler(services: Services): Handler {
  return handler(DeleteAcls, async (request, { peer }) => {
    const failure = refusalOf(services, peer, 'ALTER');
    const result = failure
      ? { failure }
      : await services.controller.forward(DeleteAcls, request, ADMIN_TIMEOUT_MS);
    if ('response' in result) return result.response;
    return { filterResults: request.filters.map(() => ({ ...result.failure, matchingAcls: [] })) };
  });
}
