/** How an instance's positions and the group's committed offsets bear on each other. No I/O. */
import { partitionKey, type WorkerCommit, type WorkerOffset } from '@highwater/client';
import { type Claim, editClaims, type Group, type Instance, isSubscribed } from './group.ts';

/**
 * Brings a claim up to date with its topic's id and the committed offset. The result has no `offset` if that must
 * come from `auto.offset.reset`. `followsResets`: an offset that was set from outside replaces the position.
 */
export function reconcile(
  given: Claim,
  topicId: string,
  stored: WorkerOffset | undefined,
  followsResets: boolean,
): Claim {
  const { topic, partition } = given;
  const known = (given.topicId ?? topicId) === topicId ? given : { topic, partition, resumeOffset: 0 };
  const revision = stored?.revision ?? null;
  const claim: Claim = { ...known, topicId, revision, resumeOffset: stored?.offset ?? known.resumeOffset };
  const wasReset = stored !== undefined && given.revision !== undefined && given.revision !== revision;
  if ((followsResets && wasReset) || (claim.offset === undefined && claim.isLost !== true)) {
    const { resumeOffset: offset } = claim;
    const hasMoved = stored === undefined;
    return {
      topic,
      partition,
      topicId,
      offset,
      leaderEpoch: stored?.leaderEpoch,
      resumeOffset: offset,
      revision,
      hasMoved,
    };
  }
  return claim;
}

export function startAt(claim: Claim, offset: number): Claim {
  return { ...claim, offset, resumeOffset: offset, hasMoved: true, isLost: undefined };
}

/** Forgetting the revision keeps an earlier reset, which the instance has not seen, from undoing the seek. */
export function seekTo({ topic, partition, resumeOffset }: Claim, offset: number): Claim {
  return { topic, partition, offset, resumeOffset, hasMoved: true };
}

/** Commits of the claims' positions, each on condition that nobody has committed since the instance last looked. */
export function commitsOf(claims: readonly Claim[]): WorkerCommit[] {
  return claims.flatMap(({ topic, partition, topicId, offset, leaderEpoch, revision: expectedRevision }) =>
    topicId === undefined || offset === undefined || expectedRevision === undefined
      ? []
      : [{ topic, partition, topicId, offset, leaderEpoch, expectedRevision }],
  );
}

/** Nothing while the client may still be at work on its last batch, which a crash would then lose. */
export function autoCommitsOf({ settings, claims, workload }: Instance): WorkerCommit[] {
  return settings.autoCommit && workload === undefined
    ? commitsOf(claims.filter(({ hasMoved }) => hasMoved))
    : [];
}

/** A slow subscriber may commit a partition that has passed on. That counts only if it is ahead of the new owner's. */
export function withoutOvertaken<Commit extends WorkerCommit>(
  group: Group,
  committer: Instance,
  commits: readonly Commit[],
): Commit[] {
  const others = isSubscribed(committer) ? otherSubscribers(group, committer) : [];
  const reached = new Map(
    others.flatMap(({ claims }) => claims.map((claim) => [partitionKey(claim), claim.resumeOffset])),
  );
  return commits.filter((commit) => commit.offset >= (reached.get(partitionKey(commit)) ?? 0));
}

/** Tells the claims of a commit, so that no instance takes it for a reset and goes back. */
export function noteCommits(
  group: Group,
  committer: Instance,
  commits: readonly WorkerCommit[],
  revision: string,
): void {
  editClaims(committer, commits, (claim, { offset }) => {
    // As in Kafka, a commit leaves the position alone, unless it shows that a delivery in doubt did arrive.
    const hasArrived = claim.mayLag === true && offset > (claim.offset ?? Infinity);
    const position = hasArrived ? { offset, leaderEpoch: undefined } : {};
    return { ...claim, ...position, resumeOffset: offset, revision, hasMoved: false };
  });
  for (const other of otherSubscribers(group, committer)) {
    editClaims(other, commits, (claim, { offset }) =>
      (claim.offset ?? -1) < offset ? claim : { ...claim, resumeOffset: offset, revision, hasMoved: true },
    );
  }
}

function otherSubscribers(group: Group, instance: Instance): Instance[] {
  return group.instances.filter((other) => other !== instance && isSubscribed(other));
}
