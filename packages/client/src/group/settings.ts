import { checkArray, integer, oneOf, optionalFunction, show } from '../options.ts';
import type { AssignorName, GroupOptions, RebalanceCallback } from './types.ts';

/** The longest string that the protocol carries. */
const MAX_GROUP_ID_BYTES = 32_767;
const INSTANCE_ID = /^(?!\.\.?$)[\w.-]{1,249}$/;
const ASSIGNOR_NAMES = ['range', 'roundrobin', 'cooperative-sticky'] as const;

export const GROUP_OPTION_NAMES = [
  'groupId',
  'groupProtocol',
  'serverAssignor',
  'groupInstanceId',
  'assignors',
  'autoCommit',
  'autoCommitIntervalMs',
  'onNoOffset',
  'sessionTimeoutMs',
  'heartbeatIntervalMs',
  'maxPollIntervalMs',
  'onAssigned',
  'onRevoked',
  'onLost',
] as const satisfies readonly (keyof GroupOptions)[];

export type CallbackName = 'onAssigned' | 'onRevoked' | 'onLost';

export interface GroupSettings extends Readonly<Record<CallbackName, RebalanceCallback | undefined>> {
  readonly groupId: string;
  readonly groupProtocol: NonNullable<GroupOptions['groupProtocol']>;
  readonly serverAssignor: string | null;
  readonly groupInstanceId: string | null;
  readonly assignors: readonly AssignorName[];
  /** Whether partitions are kept through a rebalance, which is safe only if no eager assignor can be chosen. */
  readonly isCooperative: boolean;
  /** Undefined if only the application commits. */
  readonly autoCommitIntervalMs: number | undefined;
  readonly onNoOffset: NonNullable<GroupOptions['onNoOffset']>;
  readonly sessionTimeoutMs: number;
  readonly heartbeatIntervalMs: number;
  readonly maxPollIntervalMs: number;
}

/** Undefined for a consumer that is in no group. */
export function groupSettings(options: GroupOptions): GroupSettings | undefined {
  if (options.groupId === undefined) {
    const stray = GROUP_OPTION_NAMES.find((name) => options[name] !== undefined);
    if (stray !== undefined) throw new TypeError(`${stray} needs a groupId`);
    return undefined;
  }
  const groupProtocol = checkProtocol(options);
  const assignors = checkAssignors(options.assignors ?? ['range', 'cooperative-sticky']);
  const sessionTimeoutMs = integer('sessionTimeoutMs', options.sessionTimeoutMs ?? 45_000, 3);
  const maxHeartbeatMs = Math.floor(sessionTimeoutMs / 3);
  const heartbeatIntervalMs =
    options.heartbeatIntervalMs ?? Math.min(groupProtocol === 'classic' ? 1000 : Infinity, maxHeartbeatMs);
  return {
    groupId: checkGroupId(options.groupId),
    groupProtocol,
    serverAssignor: options.serverAssignor === undefined ? null : checkServerAssignor(options.serverAssignor),
    groupInstanceId: options.groupInstanceId === undefined ? null : checkInstanceId(options.groupInstanceId),
    assignors,
    isCooperative: assignors.every((name) => name === 'cooperative-sticky'),
    autoCommitIntervalMs: checkAutoCommit(options),
    onNoOffset: oneOf('onNoOffset', options.onNoOffset ?? 'earliest', ['error', 'earliest', 'latest']),
    sessionTimeoutMs,
    heartbeatIntervalMs: integer('heartbeatIntervalMs', heartbeatIntervalMs, 1, maxHeartbeatMs),
    maxPollIntervalMs: integer('maxPollIntervalMs', options.maxPollIntervalMs ?? 300_000, 1),
    onAssigned: optionalFunction('onAssigned', options.onAssigned),
    onRevoked: optionalFunction('onRevoked', options.onRevoked),
    onLost: optionalFunction('onLost', options.onLost),
  };
}

export function checkGroupId(groupId: unknown): string {
  if (typeof groupId === 'string' && groupId !== '' && Buffer.byteLength(groupId) <= MAX_GROUP_ID_BYTES) {
    return groupId;
  }
  throw new TypeError(`groupId must be a string of 1 to ${MAX_GROUP_ID_BYTES} bytes, not ${show(groupId)}`);
}

function checkProtocol(options: GroupOptions): GroupSettings['groupProtocol'] {
  const protocol = oneOf('groupProtocol', options.groupProtocol ?? 'classic', ['classic', 'consumer']);
  if (protocol === 'classic') {
    if (options.serverAssignor !== undefined)
      throw new TypeError("serverAssignor needs groupProtocol: 'consumer'");
  } else if (options.assignors !== undefined) {
    throw new TypeError(
      "Under groupProtocol: 'consumer' the broker assigns partitions: use serverAssignor, not assignors",
    );
  } else if (options.sessionTimeoutMs !== undefined) {
    throw new TypeError(
      "Under groupProtocol: 'consumer', the broker's group.consumer.session.timeout.ms replaces sessionTimeoutMs",
    );
  }
  return protocol;
}

function checkServerAssignor(name: unknown): string {
  if (typeof name === 'string' && /^\S{1,249}$/.test(name)) return name;
  throw new TypeError(`serverAssignor must be a name such as "uniform" or "range", not ${show(name)}`);
}

function checkInstanceId(id: unknown): string {
  if (typeof id === 'string' && INSTANCE_ID.test(id)) return id;
  throw new TypeError(`groupInstanceId must be 1 to 249 of a-z, A-Z, 0-9, ".", "_" and "-", not ${show(id)}`);
}

function checkAssignors(names: readonly unknown[]): AssignorName[] {
  checkArray('assignors', names);
  if (names.length === 0) throw new RangeError('assignors must name at least one');
  return [...new Set(names.map((name) => oneOf('Each of assignors', name, ASSIGNOR_NAMES)))];
}

function checkAutoCommit({ autoCommit = true, autoCommitIntervalMs }: GroupOptions): number | undefined {
  if (oneOf('autoCommit', autoCommit, [true, false])) {
    return integer('autoCommitIntervalMs', autoCommitIntervalMs ?? 5000, 1);
  }
  if (autoCommitIntervalMs !== undefined) throw new TypeError('autoCommitIntervalMs needs autoCommit');
  return undefined;
}
