/** DescribePermissions, version 0. It is Highwater's own, for the gateway's work that reaches no broker. */
import { DescribePermissions } from '@highwater/protocol';
import { type Handler, handler } from '@highwater/transport';
import type { Services } from '../requests/services.ts';

export function describePermissionsHandler({ authorizer }: Services): Handler {
  return handler(
    DescribePermissions,
    ({ resources }, { peer }) => {
      const access = authorizer.accessOf(peer);
      return {
        authorizedOperations: resources.map(({ resourceType, resourceName }) =>
          access.operations(resourceType, resourceName),
        ),
      };
    },
    { onlyWithLogins: true },
  );
}
