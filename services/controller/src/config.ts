import {
  DEFAULT_SESSION_TIMEOUT_MS,
  FIRST_LEVEL,
  LATEST_LEVEL,
  resolveSettings,
  type Setting,
  setting,
  type ValuesOf,
} from '@highwater/metadata';

const SETTINGS = {
  autoLeaderRebalance: setting.boolean(
    'auto.leader.rebalance.enable',
    true,
    "Gives leadership back to a partition's first replica once it is in sync.",
  ),
  brokerSessionTimeoutMs: setting.int(
    'broker.session.timeout.ms',
    DEFAULT_SESSION_TIMEOUT_MS,
    500,
    'How long a broker may go without a heartbeat before it is fenced.',
  ),
  leaderImbalanceCheckIntervalSeconds: setting.int(
    'leader.imbalance.check.interval.seconds',
    15,
    1,
    'How often leadership is given back.',
  ),
  maxFeatureLevel: setting.int(
    'max.feature.level',
    LATEST_LEVEL,
    FIRST_LEVEL,
    "Keeps the cluster's feature level from rising above this, so that nodes can go back to an older release.",
  ),
};

export const CONTROLLER_SETTINGS: readonly Setting[] = Object.values(SETTINGS);

export type ControllerConfig = ValuesOf<typeof SETTINGS>;

export function resolveControllerConfig(settings: ReadonlyMap<string, string>): ControllerConfig {
  return resolveSettings(SETTINGS, ({ name }) => settings.get(name));
}
