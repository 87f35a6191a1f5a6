/** AlterConfigs, versions 0 to 2, and IncrementalAlterConfigs, versions 0 and 1. */
import {
  AlterConfigs,
  type Handler,
  handler,
  IncrementalAlterConfigs,
  type Peer,
  type ResponseInit,
} from '@highwater/protocol';
import type { Forwarded } from '../control/controller-requests.ts';
import { splitByRefusal } from '../security/access.ts';
import { type ConfigResource, configRefusal } from './describe-configs.ts';
import { ADMIN_TIMEOUT_MS, type Services } from './services.ts';

export function alterConfigsHandler(services: Services): Handler {
  return handler(AlterConfigs, (request, { peer }) =>
    alter(services, peer, request.resources, (resources) =>
      services.controller.forward(AlterConfigs, { ...request, resources }, ADMIN_TIMEOUT_MS),
    ),
  );
}

export function incrementalAlterConfigsHandler(services: Services): Handler {
  return handler(IncrementalAlterConfigs, (request, { peer }) =>
    alter(services, peer, request.resources, (resources) =>
      services.controller.forward(IncrementalAlterConfigs, { ...request, resources }, ADMIN_TIMEOUT_MS),
    ),
  );
}

async function alter<Resource extends ConfigResource>(
  { guard }: Services,
  peer: Peer,
  resources: readonly Resource[],
  forward: (allowed: Resource[]) => Promise<Forwarded<typeof AlterConfigs>>,
): Promise<ResponseInit<typeof AlterConfigs>> {
  const access = guard.accessOf(peer);
  const { allowed, refused } = splitByRefusal(resources, (resource) =>
    configRefusal(access, 'ALTER_CONFIGS', resource),
  );
  if (allowed.length === 0) return { responses: refused };
  const result = await forward(allowed);
  const responses =
    'failure' in result
      ? allowed.map((resource) => ({ ...resource, ...result.failure }))
      : result.response.responses;
  return { responses: [...responses, ...refused] };
}
