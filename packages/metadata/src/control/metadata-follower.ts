import { ErrorCode, type RequestInit, type ResponseOf } from '@highwater/protocol';
import { decodeItem } from '../history/item.ts';
import type { MetadataCopy } from '../history/metadata-copy.ts';
import { isForeign, outranks } from '../history/summary.ts';
import { LATEST_LEVEL, SUPPORTED_LEVELS } from '../feature-level.ts';
import { type ControllerChannel, isUnanswered, type Unanswered } from './controller-channel.ts';
import { FetchMetadata } from './messages.ts';

const MAX_WAIT_MS = 500;
const REQUEST_TIMEOUT_MS = MAX_WAIT_MS + 1_000;
/** A snapshot of the largest cluster is some megabytes, and the controller syncs one that it restores from. */
const SNAPSHOT_TIMEOUT_MS = 15_000;

/** The controller belongs to another cluster than this node's data does. */
export class ForeignClusterError extends Error {
  override readonly name = 'ForeignClusterError';
}

export interface FollowerOptions {
  readonly channel: ControllerChannel;
  readonly copy: MetadataCopy;
  readonly isController: boolean;
  readonly nodeId: number;
  /** The feature level above which this node's operator does not let the cluster rise. */
  readonly heldLevel?: number;
  /** Called after each attempt: with nothing if the copy is now level with the controller's, else with why not. */
  readonly onAttempt: (problem: string | undefined) => void;
  /** Called before a copy that holds changes which the cluster has lost is replaced. */
  readonly onFork: () => void;
}

/**
 * Keeps a broker's or standby controller's copy level with the active controller's, until the channel
 * closes. It takes only what continues its history, or a snapshot that its own copy does not outrank, so a
 * controller of an older term can change nothing.
 */
export async function followMetadata(options: FollowerOptions): Promise<void> {
  const { channel, copy, isController, nodeId, heldLevel = LATEST_LEVEL, onAttempt } = options;
  let snapshot: Buffer | null = null;
  let maxWaitMs = 0;
  while (!channel.isClosed) {
    const request: RequestInit<typeof FetchMetadata> = {
      isController,
      nodeId,
      copy: copy.summary,
      snapshot,
      maxWaitMs,
      ...SUPPORTED_LEVELS,
      maxLevel: Math.max(Math.min(heldLevel, LATEST_LEVEL), copy.cluster.featureLevel),
    };
    const response: ResponseOf<typeof FetchMetadata> | Unanswered = await channel.call(
      FetchMetadata,
      request,
      snapshot ? SNAPSHOT_TIMEOUT_MS : REQUEST_TIMEOUT_MS,
    );
    snapshot = !isUnanswered(response) && response.wantsSnapshot ? copy.snapshot().bytes : null;
    if (isUnanswered(response)) {
      onAttempt(response.unanswered);
      continue;
    }
    if (response.errorCode === ErrorCode.INCONSISTENT_CLUSTER_ID) {
      throw new ForeignClusterError(response.errorMessage ?? 'The controller belongs to another cluster');
    }
    const theirs = response.copy;
    if (theirs === null || outranks(copy.summary, theirs) || isForeign(copy.summary, theirs)) {
      onAttempt(response.errorMessage ?? 'the controller is behind this node');
      continue;
    }
    channel.gatherSiblings();
    if (response.isForked) options.onFork();
    const isLevel = await copy.append(response.items.map(decodeItem));
    maxWaitMs = MAX_WAIT_MS;
    onAttempt(isLevel ? undefined : "the controller's changes do not continue this node's copy");
  }
}
