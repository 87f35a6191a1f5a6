/** AlterConfigs, versions 0 to 2, and IncrementalAlterConfigs, versions 0 and 1. */
import { AlterConfigs, ErrorCode, IncrementalAlterConfigs, type ResponseInit } from '@highwater/protocol';
import { type Handler, handler, type Peer } from '@highwater/transport';
import type { Forwarded } from '../control/controller-requests.ts';
import { logInertSettings } from '../inert-settings-log.ts';
import { splitByRefusal } from '../security/access.ts';
import { configRefusal, type EditedResource, groupBoundsRefusal } from '../requests/configs.ts';
import { ADMIN_TIMEOUT_MS, type Services } from '../requests/services.ts';

export function alterConfigsHandler(services: Services): Handler {
  return handler(AlterConfigs, (request, { peer }) =>
    alter(services, peer, request, (resources) =>
      services.controller.forward(AlterConfigs, { ...request, resources }, ADMIN_TIMEOUT_MS),
    ),
  );
}

export function incrementalAlterConfigsHandler(services: Services): Handler {
  return handler(IncrementalAlterConfigs, (request, { peer }) =>
    alter(services, peer, request, (resources) =>
      services.controller.forward(IncrementalAlterConfigs, { ...request, resources }, ADMIN_TIMEOUT_MS),
    ),
  );
}

async function alter<Resource extends EditedResource>(
  services: Services,
  peer: Peer,
  { resources, validateOnly }: { readonly resources: readonly Resource[]; readonly validateOnly: boolean },
  forward: (allowed: Resource[]) => Promise<Forwarded<typeof AlterConfigs>>,
): Promise<ResponseInit<typeof AlterConfigs>> {
  const access = services.authorizer.accessOf(peer);
  const { allowed, refused } = splitByRefusal(
    resources,
    (resource) => configRefusal(access, 'ALTER_CONFIGS', resource) ?? groupBoundsRefusal(services, resource),
  );
  if (allowed.length === 0) return { responses: refused };
  const result = await forward(allowed);
  const responses =
    'failure' in result
      ? allowed.map((resource) => ({ ...resource, ...result.failure }))
      : result.response.responses;
  const altered = validateOnly
    ? []
    : allowed.filter((_, index) => responses[index]?.errorCode === ErrorCode.NONE);
  const set = altered.flatMap(({ configs }) => configs.filter(({ value }) => value !== null));
  logInertSettings(
    services.logger,
    set.map(({ name }) => name),
  );
  return { responses: [...responses, ...refused] };
}
