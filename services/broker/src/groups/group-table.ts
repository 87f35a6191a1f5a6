import { Group } from './group.ts';
import { keepAlive } from './member.ts';
import { deleteOffsets, expireOffsets } from './offsets.ts';
import { expire, nextDeadlineMs } from './rebalance.ts';
import type { GroupRecord } from './records.ts';
import type { Step } from './step.ts';

export const MAX_GROUPS = 100_000;

/** The groups of one partition of the offsets topic. */
export class GroupTable {
  readonly #groups = new Map<string, Group>();

  all(): Iterable<Group> {
    return this.#groups.values();
  }

  get(groupId: string): Group | undefined {
    return this.#groups.get(groupId);
  }

  /** Undefined if the table is full. Call `dropIfBlank` afterwards, so that a refused request leaves nothing behind. */
  getOrCreate(groupId: string): Group | undefined {
    return this.get(groupId) ?? (this.#groups.size < MAX_GROUPS ? this.#create(groupId) : undefined);
  }

  /** Forgets a group of which nothing was ever stored, or nothing is left. */
  dropIfBlank(group: Group): void {
    if (group.isUnused && group.generationId === 0 && group.hold === undefined)
      this.#groups.delete(group.groupId);
  }

  delete(group: Group, step: Step): void {
    deleteOffsets(group, () => true, step);
    this.#groups.delete(group.groupId);
    step.records.push({ kind: 'group', groupId: group.groupId, value: null });
  }

  replay(record: GroupRecord): void {
    const group = this.get(record.groupId) ?? this.#create(record.groupId);
    if (record.kind === 'group') group.restore(record.value);
    else group.setOffset(record.topic, record.partition, record.value);
    this.dropIfBlank(group);
  }

  /** After loading, every member gets a full session to find the new coordinator. */
  startSessions(monotonicMs: number): void {
    for (const group of this.all())
      for (const member of group.members.values()) keepAlive(member, monotonicMs);
  }

  /** Acts on the deadlines that have passed, and returns the next one. */
  expireSessions(step: Step): number {
    let earliestMs = Infinity;
    for (const group of this.all()) {
      if (nextDeadlineMs(group) <= step.monotonicMs) expire(group, step);
      this.dropIfBlank(group);
      earliestMs = Math.min(earliestMs, nextDeadlineMs(group));
    }
    return earliestMs;
  }

  /** Deletes expired offsets, and the groups that are then left with nothing. */
  applyRetention(step: Step): void {
    for (const group of this.all()) {
      expireOffsets(group, step);
      if (group.isUnused && group.holderAt(step.monotonicMs) === undefined) this.delete(group, step);
    }
  }

  #create(groupId: string): Group {
    const group = new Group(groupId);
    this.#groups.set(groupId, group);
    return group;
  }
}
