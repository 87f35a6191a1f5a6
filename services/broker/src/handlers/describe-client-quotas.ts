/** DescribeClientQuotas, versions 0 and 1. Highwater has no quotas, but kafka-configs asks before it describes a user. */
import { DescribeClientQuotas } from '@highwater/protocol';
import { type Handler, handler } from '@highwater/transport';
import type { Services } from './services.ts';

export function describeClientQuotasHandler({ guard }: Services): Handler {
  return handler(
    DescribeClientQuotas,
    (_request, { peer }) => guard.accessOf(peer).refusal('DESCRIBE_CONFIGS', 'CLUSTER') ?? { entries: [] },
  );
}
