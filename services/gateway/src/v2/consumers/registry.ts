import { randomUUID } from 'node:crypto';
import { backoffMs, sleep } from '@highwater/runtime/core';
import type { Caller } from '../../auth/caller.ts';
import { Problem, quote } from '../../problem.ts';
import type { SharedStore } from '../../store/shared-store.ts';
import { ErrorCode, V2Error } from '../errors.ts';
import { INSTANCE_EXPIRY_MS, INSTANCE_LOCK_MS, WORKING_GROUP_TTL_MS } from '../limits.ts';
import { addInstance, dropExpired, type Group, type Instance, isLocked, type Settings } from './group.ts';

/** The first character of a stored group. JSON follows it. */
const VERSION = '1';
/** Calls that change nothing else put off an instance's expiry no more often than this. */
const TOUCH_INTERVAL_MS = 1_000;
const RECOUNT_INTERVAL_MS = 10_000;
const LOCK_BACKOFF = { firstMs: 2, maxMs: 100 };

export type Edit<Result> = (instance: Instance, group: Group, nowMs: number) => Result;

/** The live instances of all gateways that share the store. An idle one drops out up to 10 s before it expires. */
export function countConsumerInstances(store: SharedStore): Promise<number> {
  return store.count('instances');
}

export async function createInstance(
  caller: Caller,
  groupId: string,
  name: string,
  settings: Settings,
): Promise<void> {
  const id = randomUUID();
  const instance = { name, user: caller.user ?? undefined, id, settings };
  await updateGroup(caller, groupId, (group, nowMs) => addInstance(group, instance, nowMs));
  await setCounted(caller, id, true);
}

/** One request's access to an instance. Every use keeps the instance alive, and fails with 40403 once it is gone. */
export class InstanceHandle {
  readonly groupId: string;
  readonly #caller: Caller;
  readonly #name: string;
  readonly #lockId = randomUUID();
  /** Of the instance that this request first met. */
  #id: string | undefined;

  constructor(caller: Caller, groupId: string, name: string) {
    this.#caller = caller;
    this.groupId = groupId;
    this.#name = name;
  }

  load(): Promise<Instance> {
    return this.update((instance) => instance);
  }

  /** Waits until no other request holds the instance's lock, and saves what `edit` does. It may be run again. */
  async update<Result>(edit: Edit<Result>): Promise<Result> {
    const { clock } = this.#caller.brokers;
    const deadlineMs = clock.monotonicMs() + 2 * INSTANCE_LOCK_MS;
    for (let missCount = 1; clock.monotonicMs() < deadlineMs; missCount++) {
      const done = await updateGroup(this.#caller, this.groupId, (group, nowMs) => {
        const instance = this.#find(group);
        if (instance.turn !== undefined && instance.turn.id !== this.#lockId) {
          if (isLocked(instance, nowMs)) return undefined;
          instance.turn = undefined;
          instance.claims = instance.claims.map((claim) => ({ ...claim, mayLag: true }));
        }
        const isUncounted = touch(instance, nowMs);
        return { id: instance.id, isUncounted, result: edit(instance, group, nowMs) };
      });
      if (done?.isUncounted) await setCounted(this.#caller, done.id, true);
      if (done !== undefined) return done.result;
      await sleep(clock, backoffMs(LOCK_BACKOFF, missCount, Math.random));
    }
    throw new Problem('gateway_busy', 'Other calls are keeping the instance busy. Make one call at a time.');
  }

  /** Call within `update`, and follow with `unlock`. */
  lock(instance: Instance, nowMs: number): void {
    instance.turn = { id: this.#lockId, untilMs: nowMs + INSTANCE_LOCK_MS };
  }

  /** Skips `edit` if the lock expired and another request has used the instance since. */
  unlock(edit: Edit<void>): Promise<void> {
    return updateGroup(this.#caller, this.groupId, (group, nowMs) => {
      const instance = group.instances.find(({ turn }) => turn?.id === this.#lockId);
      if (instance === undefined) return;
      instance.turn = undefined;
      instance.workedAtMs = nowMs;
      edit(instance, group, nowMs);
    });
  }

  async delete(): Promise<void> {
    const id = await this.update((instance, group) => {
      group.instances = group.instances.filter((other) => other !== instance);
      return instance.id;
    });
    await setCounted(this.#caller, id, false);
  }

  #find(group: Group): Instance {
    const instance = group.instances.find(
      ({ name, user }) => name === this.#name && (user ?? null) === this.#caller.user,
    );
    if (instance !== undefined && instance.id === (this.#id ??= instance.id)) return instance;
    throw new V2Error(
      ErrorCode.instanceNotFound,
      `Group ${quote(this.groupId)} has no consumer instance ${quote(this.#name)}. ` +
        `One that goes unused for ${INSTANCE_EXPIRY_MS / 1000} s expires. Create it again.`,
    );
  }
}

/** Returns whether its entry in the count is due for renewal. */
function touch(instance: Instance, nowMs: number): boolean {
  if (nowMs + INSTANCE_EXPIRY_MS - instance.expiresAtMs >= TOUCH_INTERVAL_MS)
    instance.expiresAtMs = nowMs + INSTANCE_EXPIRY_MS;
  if (nowMs - instance.countedAtMs < RECOUNT_INTERVAL_MS) return false;
  instance.countedAtMs = nowMs;
  return true;
}

/** A whole group is one value, so that a partition passes between two instances in one swap. */
function updateGroup<Result>(
  { brokers, store }: Caller,
  groupId: string,
  edit: (group: Group, nowMs: number) => Result,
): Promise<Result> {
  return store.update('consumers', groupId, (stored) => {
    const nowMs = brokers.clock.nowMs();
    const group = decode(stored);
    dropExpired(group, nowMs);
    const result = edit(group, nowMs);
    const text = group.instances.length === 0 ? undefined : VERSION + JSON.stringify(group);
    const isAtWork = group.instances.some(({ workload }) => workload !== undefined);
    const ttlMs = isAtWork ? WORKING_GROUP_TTL_MS : INSTANCE_EXPIRY_MS;
    return { result, write: text === stored ? undefined : { text, ttlMs } };
  });
}

function decode(text: string | undefined): Group {
  if (text === undefined) return { instances: [] };
  if (text.startsWith(VERSION)) return JSON.parse(text.slice(VERSION.length)) as Group;
  throw new V2Error(
    503,
    'Another release of the gateway has stored this group. Upgrade this one, or use that.',
  );
}

/** These keys exist only to be counted, so no request fails for their sake. */
async function setCounted({ store }: Caller, id: string, isLive: boolean): Promise<void> {
  const write = { text: isLive ? VERSION : undefined, ttlMs: INSTANCE_EXPIRY_MS };
  await store
    .update('instances', id, () => ({ write, result: undefined }))
    .catch((error: unknown) => {
      if (!(error instanceof Problem)) throw error;
    });
}
