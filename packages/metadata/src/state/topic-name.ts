import { SECOND_LEVEL } from '../feature-level.ts';

import { quote } from '../config/setting.ts';

/** A longer name gets `INVALID_TOPIC_EXCEPTION`. */
const MAX_TOPIC_NAME_CHARS = 249;

/** Why Kafka would refuse this name, or undefined if it would not. */
export function topicNameProblem(name: string): string | undefined {
  if (name !== '.' && name !== '..' && name.length <= MAX_TOPIC_NAME_CHARS && /^[\w.-]+$/.test(name))
    return undefined;
  return (
    `${quote(name)} is not a topic name: use 1 to ${MAX_TOPIC_NAME_CHARS} ASCII letters, digits, ` +
    `'.', '_' and '-', other than "." and ".."`
  );
}

/** Holds the groups' state. Only their coordinators write to it, and its partition count decides which those are. */
export const OFFSETS_TOPIC = '__consumer_offsets';

/** Holds the state of transactional ids, in the same way. */
export const TRANSACTIONS_TOPIC = '__transaction_state';

/**
 * At the first feature level anyone may create a topic of that name, which stays an ordinary one. The coordinators'
 * own has an id that starts like this, so that a partition's folder tells them apart too.
 */
const TRANSACTIONS_ID_PREFIX = 'txnstate';

/** The id for a new topic, made from a random one. */
export function newTopicId(name: string, randomId: string, featureLevel: number): string {
  if (name !== TRANSACTIONS_TOPIC || featureLevel < SECOND_LEVEL) return randomId;
  return TRANSACTIONS_ID_PREFIX + randomId.slice(TRANSACTIONS_ID_PREFIX.length);
}

export interface TopicIdentity {
  readonly name: string;
  readonly topicId: string;
}

/** Whether coordinators keep their state in it. No client may write to such a topic, grow it or delete it. */
export function isCoordinatorTopic({ name, topicId }: TopicIdentity): boolean {
  return (
    name === OFFSETS_TOPIC || (name === TRANSACTIONS_TOPIC && topicId.startsWith(TRANSACTIONS_ID_PREFIX))
  );
}

/** The metrics service probes the brokers through it. It is an ordinary topic, except that listings call it internal. */
export const CANARY_TOPIC = '__highwater_canary';
