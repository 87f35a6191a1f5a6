import { type Assignee, type Assignor, type Partitions, poolsOf } from './assignor.ts';

/** Cuts each topic into one run for each subscriber, so that topics of equal size are assigned alike and can be joined. */
export const assignRanges: Assignor = (subscriptions) => {
  const targets = new Map<Assignee, Partitions[number][]>();
  for (const { topics, members } of poolsOf(subscriptions)) {
    for (const { topicId, partitionCount } of topics) {
      let next = 0;
      members.slice(0, partitionCount).forEach((member, index) => {
        const length = Math.ceil((partitionCount - index) / members.length);
        const target = targets.get(member) ?? [];
        target.push({ topicId, partitions: Array.from({ length }, () => next++) });
        targets.set(member, target);
      });
    }
  }
  return targets;
};
