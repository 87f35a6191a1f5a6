import { ALL_TOPIC_SETTINGS } from '@highwater/metadata';
import type { Logger } from '@highwater/runtime';
import { BROKER_SETTINGS } from './config.ts';

const INERT_NAMES = new Set(
  [...ALL_TOPIC_SETTINGS, ...BROKER_SETTINGS]
    .filter(({ hasNoEffect }) => hasNoEffect)
    .map(({ name }) => name),
);

/** Writes one line if any of the settings that were just accepted has no effect. */
export function logInertSettings(logger: Logger, names: Iterable<string>): void {
  const settings = [...new Set(names)].filter((name) => INERT_NAMES.has(name));
  if (settings.length > 0)
    logger.warn({ settings }, 'these settings are kept, but have no effect in Highwater');
}
