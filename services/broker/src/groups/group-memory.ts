import type { Clock } from '@highwater/runtime/core';
import type { Group } from './group.ts';
import type { Member } from './member.ts';

/** About what each takes on the heap, beside its strings and bytes. */
const GROUP_BYTES = 1024;
const MEMBER_BYTES = 1024;
const PROTOCOL_BYTES = 256;
const PENDING_ID_BYTES = 768;
const OFFSET_BYTES = 256;
const TOPIC_BYTES = 512;

const KNOWN_GROWTH_FACTOR = 2;
/** A count walks every group, so a broker that is full does it no more often than this. */
const MIN_RECOUNT_INTERVAL_MS = 1_000;

/**
 * Bounds the memory of all the groups that a broker coordinates. It adds up growth and hears nothing of what
 * is freed; when that sum reaches the bound, it counts what is really there.
 */
export class GroupMemory {
  readonly #maxBytes: number;
  readonly #clock: Pick<Clock, 'monotonicMs'>;
  readonly #groups: () => Iterable<Group>;
  #atMostBytes = 0;
  #countedAtMs = -Infinity;

  constructor(maxBytes: number, clock: Pick<Clock, 'monotonicMs'>, groups: () => Iterable<Group>) {
    this.#maxBytes = maxBytes;
    this.#clock = clock;
    this.#groups = groups;
  }

  /**
   * Whether `group` may grow by this much. A member or an offset that it has already may grow on past the bound,
   * so that groups at work carry on when a broker is full, as it can be once it has taken over another's.
   */
  admit(group: Group, growthBytes: number, isKnown: boolean): boolean {
    const maxBytes = this.#maxBytes * (isKnown ? KNOWN_GROWTH_FACTOR : 1);
    const isNew = group.isUnused && group.generationId === 0 && group.hold === undefined;
    const sizeBytes = growthBytes + (isNew ? emptyGroupBytes(group) : 0);
    if (sizeBytes <= 0) return true;
    if (this.#atMostBytes + sizeBytes > maxBytes) this.#maybeRecount();
    if (this.#atMostBytes + sizeBytes > maxBytes) return false;
    this.#atMostBytes += sizeBytes;
    return true;
  }

  /** For groups that were loaded from the log, which nothing may refuse. */
  add(groups: Iterable<Group>): void {
    for (const group of groups) this.#atMostBytes += groupBytes(group);
  }

  #maybeRecount(): void {
    const nowMs = this.#clock.monotonicMs();
    if (nowMs - this.#countedAtMs < MIN_RECOUNT_INTERVAL_MS) return;
    this.#countedAtMs = nowMs;
    this.#atMostBytes = 0;
    this.add(this.#groups());
  }
}

export function memberBytes(member: Pick<Member, 'clientId' | 'groupInstanceId' | 'protocols'>): number {
  return member.protocols.reduce(
    (sum, { name, metadata }) => sum + PROTOCOL_BYTES + textBytes(name) + metadata.length,
    MEMBER_BYTES + textBytes(member.clientId) + textBytes(member.groupInstanceId ?? ''),
  );
}

export function hasOffset(group: Group, topic: string, partition: number): boolean {
  return group.offsets.get(topic)?.has(partition) === true;
}

/** By how much a commit of this metadata would grow the group. */
export function offsetGrowth(group: Group, topic: string, partition: number, metadata: string): number {
  const partitions = group.offsets.get(topic);
  const stored = partitions?.get(partition);
  if (stored !== undefined) return textBytes(metadata) - textBytes(stored.metadata);
  return OFFSET_BYTES + textBytes(metadata) + (partitions === undefined ? TOPIC_BYTES : 0);
}

/** A copy that keeps neither its request's frame nor one of Node's shared slabs alive. */
export function ownCopy(bytes: Buffer): Buffer {
  return Buffer.from(new Uint8Array(bytes).buffer);
}

export function textBytes(text: string): number {
  return 2 * text.length;
}

function emptyGroupBytes({ groupId }: Group): number {
  return GROUP_BYTES + textBytes(groupId);
}

function groupBytes(group: Group): number {
  let sizeBytes = emptyGroupBytes(group) + textBytes(group.protocolType);
  sizeBytes += group.pendingIds.size * PENDING_ID_BYTES;
  for (const member of group.members.values()) sizeBytes += memberBytes(member) + member.assignment.length;
  for (const partitions of group.offsets.values()) {
    sizeBytes += TOPIC_BYTES;
    for (const { metadata } of partitions.values()) sizeBytes += OFFSET_BYTES + textBytes(metadata);
  }
  return sizeBytes;
}
