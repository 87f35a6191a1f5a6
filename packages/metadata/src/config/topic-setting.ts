import type { Setting } from './setting.ts';

export interface TopicSetting<T = unknown> extends Setting<T> {
  /** The broker setting that gives the default for topics that do not set this one. */
  readonly brokerSetting?: Setting<T>;
}

export function topicSetting<T>(
  name: string,
  brokerName: string,
  define: (name: string) => Setting<T>,
): TopicSetting<T> & { readonly brokerSetting: Setting<T> } {
  return { ...define(name), brokerSetting: define(brokerName) };
}
