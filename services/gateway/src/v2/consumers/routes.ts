import { randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { comparePartitions, partitionKey } from '@highwater/client';
import type { Logger } from '@highwater/runtime';
import type { FastifyReply } from 'fastify';
import { throwIfRevoked } from '../../auth/caller.ts';
import { onTopic, onTopics } from '../../auth/needs.ts';
import { READ_GROUP } from '../../auth/route-access.ts';
import { perClient } from '../../brokers/brokers.ts';
import type { App } from '../../http/schemas.ts';
import { ErrorCode } from '../errors.ts';
import { addRoute, baseUrl, type Method, queryNumber, readOptions, whenSent } from '../http.ts';
import { DEFAULT_POLL_BYTES } from '../limits.ts';
import { recordsType } from '../media.ts';
import { writeRecords } from '../records-writer.ts';
import { batchSizeOf, endBatch } from './batch-size.ts';
import {
  autoCommit,
  commitOffsets,
  commitPositions,
  fetchOffsets,
  type InstanceCall,
  releaseGroup,
} from './commits.ts';
import { assign, type Instance, isSubscribed, subscribe } from './group.ts';
import { findTopics, locateClaims, seek } from './locate.ts';
import { poll } from './poll.ts';
import { createInstance, InstanceHandle } from './registry.ts';
import {
  checkName,
  parseCommit,
  parseCreate,
  parsePartitions,
  parseSeek,
  parseSubscription,
} from './requests.ts';
import { leave } from './sharing.ts';
import { compilePattern, TopicFinder } from './topics.ts';

type InstanceHandler = (call: InstanceCall, body: unknown, reply: FastifyReply) => Promise<unknown>;

export function addV2ConsumerRoutes(app: App, logger: Logger): void {
  const finderOf = perClient((brokers) => new TopicFinder(brokers));
  const add = (method: Method, path: string, handler: InstanceHandler): void =>
    addRoute(
      app,
      method,
      `/consumers/:group/instances/:instance${path}`,
      READ_GROUP,
      async (caller, { group, instance }, reply) => {
        const body = await readOptions(reply, caller.traffic);
        await caller.require();
        const { brokers } = caller;
        const handle = new InstanceHandle(caller, group, instance);
        return handler({ caller, brokers, finder: finderOf(brokers), handle }, body, reply);
      },
    );

  addRoute(app, 'POST', '/consumers/:group', READ_GROUP, async (caller, { group }, reply) => {
    checkName('A group', group);
    const { name = `rest-consumer-${randomUUID()}`, settings } = parseCreate(
      await readOptions(reply, caller.traffic),
    );
    await caller.require();
    await createInstance(caller, group, name, settings);
    const path = `/consumers/${encodeURIComponent(group)}/instances/${encodeURIComponent(name)}`;
    return { instance_id: name, base_uri: baseUrl(reply.request) + path };
  });
  add('DELETE', '', async (call) => {
    await finishBatch(call);
    await unsubscribe(call);
    await call.handle.delete();
  });

  add('POST', '/subscription', setSubscription);
  add('GET', '/subscription', getSubscription);
  add('DELETE', '/subscription', unsubscribe);

  add('POST', '/assignments', async (call, body) => {
    const { caller, handle } = call;
    const partitions = parsePartitions(body);
    await caller.require(onTopics('Read', partitions));
    if (partitions.length > 0 && (await handle.load()).selection.kind === 'manual') await finishBatch(call);
    await handle.update((instance, group) => assign(group, instance, partitions));
  });
  add('GET', '/assignments', async ({ handle }) => {
    const partitions = (await handle.load()).claims.map(({ topic, partition }) => ({ topic, partition }));
    return { partitions: partitions.sort(comparePartitions) };
  });

  add('GET', '/records', (call, _body, reply) => getRecords(logger, call, reply));
  add('POST', '/offsets', commit);
  add('GET', '/offsets', getOffsets);

  add('POST', '/positions', (call, body) => {
    const seeks = parseSeek(body);
    return seek(call, () => seeks);
  });
  for (const [path, to] of [
    ['beginning', 'earliest'],
    ['end', 'latest'],
  ] as const) {
    add('POST', `/positions/${path}`, (call, body) => {
      const named = parsePartitions(body);
      // As in Java's consumer, an empty list stands for all.
      return seek(call, (held) =>
        (named.length > 0 ? named : held).map(({ topic, partition }) => ({ topic, partition, to })),
      );
    });
  }
}

async function setSubscription(call: InstanceCall, body: unknown): Promise<void> {
  const subscription = parseSubscription(body);
  if (subscription === undefined) return unsubscribe(call);
  if (subscription.kind === 'pattern') await compilePattern(subscription.pattern);
  else await call.caller.require(subscription.topics.map((topic) => onTopic('Read', topic)));
  const before = await call.handle.load();
  if (isSubscribed(before) && !isDeepStrictEqual(before.selection, subscription)) await finishBatch(call);
  await call.handle.update((instance) => subscribe(instance, subscription));
}

async function getSubscription({ caller, handle, finder }: InstanceCall): Promise<object> {
  const instance = await handle.load();
  if (!isSubscribed(instance)) return { topics: [] };
  if (instance.selection.kind === 'topics') return { topics: instance.selection.topics };
  return { topics: (await finder.find(caller, instance.selection, true)).map(({ name }) => name) };
}

/** As in Java's consumer this commits nothing, so it is how a client gets the records of a lost answer again. */
async function unsubscribe(call: InstanceCall): Promise<void> {
  const wasLast = await call.handle.update((instance, group, nowMs) => {
    leave(group, instance, nowMs);
    return instance.workedAtMs > 0 && group.instances.every(({ claims }) => claims.length === 0);
  });
  if (wasLast) await releaseGroup(call);
}

/** Loads the instance for a poll or a commit, either of which shows how long its last batch took. */
function loadAfterWork({ handle }: InstanceCall): Promise<{ instance: Instance; maxRecords: number }> {
  return handle.update((instance, group, nowMs) => {
    endBatch(instance, group, nowMs);
    return { instance, maxRecords: batchSizeOf(instance, group) };
  });
}

/**
 * Auto-commit stores a batch only at a call that shows that the client is done with it. As in Java's consumer, those
 * are the next poll, a move to other topics or partitions, and the deletion of the instance.
 */
async function finishBatch(call: InstanceCall): Promise<void> {
  await autoCommit(call, (await loadAfterWork(call)).instance);
}

async function getRecords(logger: Logger, call: InstanceCall, reply: FastifyReply): Promise<Buffer> {
  const { request, raw: response } = reply;
  const timeoutMs = queryNumber(request, 'timeout') ?? Infinity;
  const { traffic } = call.caller;
  const maxBytes = Math.min(
    queryNumber(request, 'max_bytes') || DEFAULT_POLL_BYTES,
    traffic.bounds.maxBodyBytes,
  );
  const signal = call.caller.beginRead(response);
  const { instance, maxRecords } = await loadAfterWork(call);
  const { format, waitMs } = instance.settings;
  reply.type(recordsType(request.headers.accept, format));
  // The last batch is committed before the poll passes any of its partitions on.
  await autoCommit(call, instance);
  const reserve = (sizeBytes: number): boolean => traffic.tryHold(response, sizeBytes);
  const delivery = await poll(call, instance, {
    maxBytes,
    maxRecords,
    waitMs: Math.min(timeoutMs, waitMs),
    signal,
    reserve,
  });
  if (delivery === undefined) {
    throwIfRevoked(signal);
    return writeRecords([], format);
  }
  // The gateway does not shut down until this has finished.
  traffic.retain(response);
  whenSent(response)
    .then((wasSent) => delivery.settle(wasSent))
    .finally(() => traffic.release(response))
    .catch((error: unknown) =>
      logger.warn({ err: error, group: call.handle.groupId }, 'Records may be delivered again'),
    );
  const answer = writeRecords(delivery.records, format);
  traffic.hold(response, answer.length);
  return answer;
}

/** The `async` parameter is of no account: the answer always comes after the commit. */
async function commit(call: InstanceCall, body: unknown): Promise<[]> {
  const offsets = parseCommit(body);
  const { instance } = await loadAfterWork(call);
  if (offsets === undefined) {
    await locateClaims(call, instance, await findTopics(call, instance));
    await commitPositions(call);
  } else {
    await commitOffsets(call, offsets);
  }
  return [];
}

async function getOffsets(call: InstanceCall, body: unknown): Promise<object> {
  await call.handle.load();
  const partitions = parsePartitions(body, ErrorCode.partitionNotFound);
  await call.caller.require(onTopics('Describe', partitions));
  const stored = await fetchOffsets(call, partitions, true);
  const found = [...new Set(partitions.map(partitionKey))].flatMap((key) => stored.get(key) ?? []);
  return {
    offsets: found.map(({ topic, partition, offset, metadata }) => ({ topic, partition, offset, metadata })),
  };
}
