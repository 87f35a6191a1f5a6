import {
  BATCH_HEADER_BYTES,
  baseOffset,
  isTransactional,
  lastOffset,
  type Log,
  producerId,
  readMarker,
  recordCount,
  RecordCursor,
} from '@highwater/log-engine';
import type { Shard } from '../../../services/broker/src/coordinator/shard.ts';
import type { Groups } from '../../../services/broker/src/groups/state.ts';
import { groupStateMachine as machine } from '../../../services/broker/src/groups/state-machine.ts';
import { show } from '../world/describe-message.ts';

interface Replay {
  readonly durable: Groups['durable'];
  nextOffset: number;
}

/**
 * Compares each coordinator's live state with a replay of its log.
 *
 * Reading a log takes simulated time, so this keeps the bytes of every batch that any leader appends, and asks the
 * log only for the leader epoch at each offset, which names the batch. It replays each batch once for each shard.
 * Nothing is ever compacted here, so a coordinator that has loaded a compacted log must still agree.
 */
export class CoordinatorReplay {
  /** By partition, leader epoch and base offset. */
  readonly #batches = new Map<string, Buffer>();
  readonly #tapped = new WeakSet<Log>();
  readonly #replays = new WeakMap<Shard<Groups>, Replay>();

  /** How the shard differs from its log, if it does. Call it after every event, from the shard's first on. */
  difference(shard: Shard<Groups>): string | undefined {
    const { name, state } = shard;
    const { log } = shard.leadership;
    this.#tap(name, log);
    if (state === undefined) return undefined;
    const replay = this.#replays.get(shard) ?? {
      durable: machine.emptyState(),
      nextOffset: log.logStartOffset,
    };
    this.#replays.set(shard, replay);
    while (replay.nextOffset < log.logEndOffset) {
      const batch = this.#batches.get(`${name} ${log.epochOfOffset(replay.nextOffset)} ${replay.nextOffset}`);
      if (batch === undefined) return `no leader appended a batch at its offset ${replay.nextOffset}`;
      replayBatch(replay, batch);
      replay.nextOffset = lastOffset(batch) + 1;
    }

    const durable = differenceOf(state.durable, replay.durable);
    if (durable !== undefined) return `state${durable}`;
    // Only a rebalance may be ahead of the log, or a failover would change the group.
    for (const [groupId, group] of state.soft.active) {
      const stored = replay.durable.groups.get(groupId);
      const isSettled = group.state === 'Stable' || (group.state === 'Empty' && stored !== undefined);
      const soft = isSettled ? differenceOf(group.toStored(), stored) : undefined;
      if (soft !== undefined) return `the membership of ${show(groupId)}${soft}`;
    }
    for (const [groupId, stored] of replay.durable.consumerGroups) {
      if (replay.durable.groups.has(groupId) || state.soft.active.has(groupId))
        return `${show(groupId)} is of both kinds`;
      const soft = differenceOf(
        state.soft.consumerGroups.get(groupId)?.stored,
        stored.member.size > 0 ? stored : undefined,
      );
      if (soft !== undefined) return `the consumer group ${show(groupId)}${soft}`;
    }
    for (const groupId of state.soft.consumerGroups.keys())
      if (!replay.durable.consumerGroups.has(groupId)) return `${show(groupId)} is not stored`;
    for (const [groupId, { members }] of replay.durable.groups)
      if (members.length > 0 && !state.soft.active.has(groupId))
        return `${show(groupId)} has lost its members`;
    return undefined;
  }

  #tap(name: string, log: Log): void {
    if (this.#tapped.has(log)) return;
    this.#tapped.add(log);
    const append = log.appendAsLeader.bind(log);
    log.appendAsLeader = (batch, leaderEpoch, ...rest) => {
      const result = append(batch, leaderEpoch, ...rest);
      if (result.kind === 'appended')
        this.#batches.set(`${name} ${leaderEpoch} ${baseOffset(batch)}`, Buffer.from(batch));
      return result;
    };
  }
}

function replayBatch({ durable, nextOffset }: Replay, batch: Buffer): void {
  const marker = readMarker(batch);
  if (marker !== undefined) {
    machine.replayMarker?.(durable, marker);
    return;
  }
  const producer = isTransactional(batch, 0) ? producerId(batch) : -1;
  const cursor = new RecordCursor(batch.subarray(BATCH_HEADER_BYTES), recordCount(batch));
  for (let offset = nextOffset; cursor.next(); offset++)
    machine.replay(durable, machine.decode(cursor.key(), cursor.value()), offset, producer);
}

/** The path to the first difference between two pieces of plain data. It is several times faster than Node's comparison. */
function differenceOf(live: unknown, replayed: unknown): string | undefined {
  if (live === replayed) return undefined;
  const unequal = (): string => ` is ${show(live)}, and the log gives ${show(replayed)}`;
  if (typeof live !== 'object' || typeof replayed !== 'object' || live === null || replayed === null)
    return unequal();
  if (Buffer.isBuffer(live))
    return Buffer.isBuffer(replayed) && live.equals(replayed) ? undefined : unequal();
  if (live instanceof Map && replayed instanceof Map) {
    if (live.size !== replayed.size) return ` has ${live.size} entries, and the log gives ${replayed.size}`;
    for (const [key, value] of live) {
      const difference = differenceOf(value, replayed.get(key));
      if (difference !== undefined) return `[${show(key)}]${difference}`;
    }
    return undefined;
  }
  const names = Object.keys(live);
  if (names.length !== Object.keys(replayed).length) return unequal();
  for (const name of names) {
    const difference = differenceOf(Reflect.get(live, name), Reflect.get(replayed, name));
    if (difference !== undefined) return `.${name}${difference}`;
  }
  return undefined;
}
