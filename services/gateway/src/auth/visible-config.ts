import type { ConfigEntry } from '@highwater/client';
import { type Caller, may } from './caller.ts';
import { onTopic } from './needs.ts';

/** A topic's settings, or undefined for a caller who may not see them. */
export async function visibleConfig(caller: Caller, topic: string): Promise<ConfigEntry[] | undefined> {
  const isVisible = await may(caller, onTopic('DescribeConfigs', topic));
  return isVisible ? caller.brokers.admin.describeConfigs({ topic }) : undefined;
}
