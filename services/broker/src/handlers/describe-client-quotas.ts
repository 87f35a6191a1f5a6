/** DescribeClientQuotas, versions 0 and 1. Highwater has no quotas, but kafka-configs asks before it describes a user. */
import { DescribeClientQuotas } from '@highwater/protocol';
import { type Handler, handler } from '@highwater/transport';
import type { Services } from '../requests/services.ts';

export function describeClientQuotasHandler({ authorizer }: Services): Handler {
  return handler(
    DescribeClientQuotas,
    (_request, { peer }) =>
      authorizer.accessOf(peer).refusal('DESCRIBE_CONFIGS', 'CLUSTER') ?? { entries: [] },
  );
}
